//! A loopback port that serves each connection on a thread.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use socket2::{Domain, Socket, Type};

pub trait Stream: Read + Write {}
impl<T: Read + Write> Stream for T {}

type Serve = dyn Fn(Box<dyn Stream>) -> io::Result<()> + Send + Sync;

pub struct Listener {
    address: SocketAddr,
    /// Bound but not listening: it keeps the port from being given to another test while this one is down.
    _reservation: Socket,
    shared: Arc<Shared>,
    acceptor: Mutex<Option<JoinHandle<()>>>,
}

struct Shared {
    serve: Box<Serve>,
    stopping: AtomicBool,
    accepted: AtomicUsize,
    open: Mutex<HashMap<usize, TcpStream>>,
}

impl Listener {
    pub fn start(serve: impl Fn(Box<dyn Stream>) -> io::Result<()> + Send + Sync + 'static) -> Listener {
        let reservation = bind((Ipv4Addr::LOCALHOST, 0).into());
        let address = reservation.local_addr().unwrap().as_socket().unwrap();
        let shared =
            Shared { serve: Box::new(serve), stopping: false.into(), accepted: 0.into(), open: Mutex::default() };
        let listener =
            Listener { address, _reservation: reservation, shared: Arc::new(shared), acceptor: Mutex::default() };
        listener.up();
        listener
    }

    pub fn port(&self) -> u16 {
        self.address.port()
    }

    pub fn accepted(&self) -> usize {
        self.shared.accepted.load(SeqCst)
    }

    pub fn up(&self) {
        self.acceptor.lock().unwrap().get_or_insert_with(|| {
            let socket = bind(self.address);
            socket.listen(1024).unwrap();
            let shared = Arc::clone(&self.shared);
            shared.stopping.store(false, SeqCst);
            thread::spawn(move || accept(&socket.into(), &shared))
        });
    }

    pub fn down(&self) {
        let Some(acceptor) = self.acceptor.lock().unwrap().take() else { return };
        self.shared.stopping.store(true, SeqCst);
        // Wakes it from `accept`.
        let _ = TcpStream::connect(self.address);
        acceptor.join().unwrap();
        for (_, stream) in self.shared.open.lock().unwrap().drain() {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.down();
    }
}

fn bind(address: SocketAddr) -> Socket {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.set_reuse_address(true).unwrap();
    socket.bind(&address.into()).unwrap();
    socket
}

fn accept(listener: &TcpListener, shared: &Arc<Shared>) {
    for stream in listener.incoming().take_while(|_| !shared.stopping.load(SeqCst)).flatten() {
        let _ = stream.set_nodelay(true);
        let number = shared.accepted.fetch_add(1, SeqCst);
        shared.open.lock().unwrap().insert(number, stream.try_clone().unwrap());
        let shared = Arc::clone(shared);
        thread::spawn(move || {
            // An error means that the client left, which some tests intend.
            let _ = (shared.serve)(Box::new(stream));
            shared.open.lock().unwrap().remove(&number);
        });
    }
}
