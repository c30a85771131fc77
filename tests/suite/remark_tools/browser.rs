//! Drives a headless Chromium, over the pipes of its DevTools protocol.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::support::{TestDirectory, needs_one_of};

/// What the scripts of tests can use.
const HELPERS: &str = r#"
    var one = (selector) => document.querySelector(selector);
    var texts = (selector) => Array.from(document.querySelectorAll(selector), (element) => element.textContent);
    var until = async (condition) => {
        for (let tries = 0; !condition(); tries++) {
            if (tries > 3000) throw new Error(`never true: ${condition}`);
            await new Promise((wake) => setTimeout(wake, 10));
        }
    };
"#;

pub struct Browser {
    process: Child,
    replies: BufReader<ChildStdout>,
    session: Option<Value>,
    /// The loader of the last page that finished loading.
    loaded: Value,
    _profile: TestDirectory,
}

impl Browser {
    /// None if Chromium is not installed.
    pub fn start() -> Option<Self> {
        let chromium = needs_one_of(&["chromium", "chromium-browser", "google-chrome"])?;
        let profile = TestDirectory::new();
        // Chromium takes the pipes as descriptors 3 and 4. `timeout` ends one that hangs.
        let script = "exec timeout 120 \"$0\" --headless --no-sandbox --disable-gpu --disable-dev-shm-usage \
                      --disable-background-networking --window-size=1400,900 --user-data-dir=. \
                      --remote-debugging-pipe 3<&0 4>&1 </dev/null >/dev/null 2>&1";
        let mut command = profile.create_command("sh");
        let mut process = command
            .args(["-c", script, chromium])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let replies = BufReader::new(process.stdout.take().unwrap());
        let mut browser = Self {
            process,
            replies,
            session: None,
            loaded: Value::Null,
            _profile: profile,
        };
        let target = browser.call_method("Target.createTarget", json!({"url": "about:blank"}));
        let attached = browser.call_method(
            "Target.attachToTarget",
            json!({"targetId": target["targetId"], "flatten": true}),
        );
        browser.session = Some(attached["sessionId"].clone());
        for domain in ["Page", "Runtime", "Network"] {
            browser.call_method(&format!("{domain}.enable"), json!({}));
        }
        browser.call_method("Page.setLifecycleEventsEnabled", json!({"enabled": true}));
        Some(browser)
    }

    /// Opens a page from `file://`, and waits until it is drawn.
    pub fn open_page(&mut self, page: &Path) {
        let navigation = self.call_method(
            "Page.navigate",
            json!({"url": format!("file://{}", page.display())}),
        );
        let loader = &navigation["loaderId"];
        assert!(
            loader.is_string(),
            "{} is the page that is open",
            page.display()
        );
        while self.loaded != *loader {
            self.receive_message();
        }
        let state = self.eval_script(
            "await until(() => document.body.dataset.state); return document.body.dataset.state",
        );
        assert_eq!(state, "ready", "{:?}", self.get_texts(".notice"));
    }

    /// Clicks a link to another page.
    pub fn follow_link(&mut self, selector: &str) {
        let href = self.eval_script(&format!("return one({}).href", json!(selector)));
        self.open_page(Path::new(
            href.as_str().unwrap().strip_prefix("file://").unwrap(),
        ));
    }

    /// Runs the body of an asynchronous function in the page.
    #[track_caller]
    pub fn eval_script(&mut self, script: &str) -> Value {
        let expression = format!("(async () => {{ {HELPERS} {script} }})()");
        let reply = self.call_method(
            "Runtime.evaluate",
            json!({"expression": expression, "awaitPromise": true, "returnByValue": true}),
        );
        assert!(
            reply["exceptionDetails"].is_null(),
            "{script}: {}",
            reply["exceptionDetails"]
        );
        reply["result"]["value"].clone()
    }

    /// The text of each element that matches.
    #[track_caller]
    pub fn get_texts(&mut self, selector: &str) -> Vec<String> {
        serde_json::from_value(self.eval_script(&format!("return texts({})", json!(selector))))
            .unwrap()
    }

    pub fn prefer_colours(&mut self, scheme: &str) {
        self.call_method(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
    }

    fn call_method(&mut self, method: &str, parameters: Value) -> Value {
        let mut request = json!({"id": 1, "method": method, "params": parameters});
        if let Some(session) = &self.session {
            request["sessionId"] = session.clone();
        }
        let requests = self.process.stdin.as_mut().unwrap();
        requests
            .write_all(format!("{request}\0").as_bytes())
            .unwrap();
        loop {
            let mut message = self.receive_message();
            if message["id"] == 1 {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
        }
    }

    /// Fails the test if a page throws, opens a dialogue, or asks for anything but a file.
    fn receive_message(&mut self) -> Value {
        let mut bytes = Vec::new();
        self.replies.read_until(0, &mut bytes).unwrap();
        assert_eq!(bytes.pop(), Some(0), "Chromium has ended");
        let message: Value = serde_json::from_slice(&bytes).unwrap();
        let url = message["params"]["request"]["url"].as_str();
        let local = url.is_none_or(|url| url.starts_with("file:") || url.starts_with("data:"));
        let misbehaves = matches!(
            message["method"].as_str(),
            Some("Runtime.exceptionThrown" | "Page.javascriptDialogOpening")
        );
        assert!(local && !misbehaves, "{message}");
        if message["method"] == "Page.lifecycleEvent" && message["params"]["name"] == "load" {
            self.loaded = message["params"]["loaderId"].clone();
        }
        message
    }
}

impl Drop for Browser {
    /// Chromium quits when its pipe closes.
    fn drop(&mut self) {
        drop(self.process.stdin.take());
        let _ = std::io::copy(&mut self.replies, &mut std::io::sink());
        let _ = self.process.wait();
    }
}
