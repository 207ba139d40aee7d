import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.InetAddress;
import java.net.Socket;
import java.net.UnixDomainSocketAddress;
import java.nio.channels.Channels;
import java.nio.channels.SocketChannel;
import javax.net.SocketFactory;

/** The driver speaks only TCP by itself, and a test's server opens no port. */
public final class UnixSockets extends SocketFactory {
    @Override
    public Socket createSocket() throws IOException {
        String path = System.getenv("PGHOST") + "/.s.PGSQL." + System.getenv("PGPORT");
        SocketChannel channel = SocketChannel.open(UnixDomainSocketAddress.of(path));
        return new Socket() {
            @Override public boolean isConnected() { return true; }
            @Override public InputStream getInputStream() { return Channels.newInputStream(channel); }
            @Override public OutputStream getOutputStream() { return Channels.newOutputStream(channel); }
        };
    }

    @Override public Socket createSocket(String host, int port) throws IOException { return createSocket(); }
    @Override public Socket createSocket(InetAddress host, int port) throws IOException { return createSocket(); }

    @Override
    public Socket createSocket(String host, int port, InetAddress local, int localPort) throws IOException {
        return createSocket();
    }

    @Override
    public Socket createSocket(InetAddress host, int port, InetAddress local, int localPort) throws IOException {
        return createSocket();
    }
}
