//! One tab of headless Chromium, driven through the DevTools protocol on a pipe.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::harness::{output_of, wait_until};

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --hide-scrollbars --remote-debugging-pipe";

pub struct Browser {
    process: Child,
    answers: BufReader<ChildStdout>,
    last_id: u64,
    session: Option<Value>,
}

impl Browser {
    /// `profile` is a directory that does not exist yet.
    pub fn open(url: &str, profile: &Path) -> Browser {
        let is_root = output_of(Command::new("id").arg("-u"), "").trim() == "0";
        // The protocol runs on descriptors 3 and 4.
        let mut process = Command::new("sh")
            .args(["-c", r#"exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#, "sh"])
            .args(FLAGS.split(' ').chain(is_root.then_some("--no-sandbox")))
            .arg(format!("--user-data-dir={}", profile.display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let answers = BufReader::new(process.stdout.take().unwrap());
        let mut browser = Browser { process, answers, last_id: 0, session: None };
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let attached = browser.call("Target.attachToTarget", json!({"targetId": tab["targetId"], "flatten": true}));
        browser.session = Some(attached["sessionId"].clone());
        let screen = json!({"width": 880, "height": 570, "deviceScaleFactor": 1.5, "mobile": false});
        browser.call("Emulation.setDeviceMetricsOverride", screen);
        browser.call("Page.navigate", json!({"url": url}));
        browser
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        let mut request = json!({"id": self.last_id, "method": method, "params": params});
        self.session.iter().for_each(|session| request["sessionId"] = session.clone());
        write!(self.process.stdin.as_ref().unwrap(), "{request}\0").expect("chromium is not on PATH, or has ended");
        let messages = (&mut self.answers).split(0).map(|text| serde_json::from_slice(&text.unwrap()).unwrap());
        let answer = { messages }.find(|message: &Value| message["id"] == self.last_id);
        let mut answer = answer.expect("chromium is not on PATH, or has ended");
        assert!(answer["error"].is_null(), "{method} gave {answer}");
        answer["result"].take()
    }

    pub fn evaluate(&mut self, expression: &str) -> Value {
        self.call("Runtime.evaluate", json!({"expression": expression, "returnByValue": true}))["result"]["value"]
            .take()
    }

    /// Waits until the elements that match the selector have these texts.
    #[track_caller]
    pub fn wait_for(&mut self, selector: &str, texts: &[&str]) {
        let shown = format!("Array.from(document.querySelectorAll({}), each => each.textContent)", json!(selector));
        wait_until(&format!("{selector} shows {texts:?}"), || self.evaluate(&shown) == json!(texts));
    }

    /// As a PNG file.
    pub fn screenshot(&mut self) -> Vec<u8> {
        BASE64_STANDARD.decode(self.call("Page.captureScreenshot", json!({}))["data"].as_str().unwrap()).unwrap()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // `wait` closes the pipe first, at which Chromium leaves.
        _ = self.process.wait();
    }
}
