//! A registry on the loopback interface, which records what it is asked and can be made to misbehave.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpListener,
    sync::{Arc, Mutex, Weak},
    thread,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::json;

use super::image::TestImage;
use crate::{RegistrySettings, Settings};

type Interceptor = Box<dyn FnMut(&Asked, Answer) -> Answer + Send>;

pub struct MockRegistry {
    host: String,
    state: Arc<Mutex<State>>,
}

#[derive(Clone, Debug, Default)]
pub struct Asked {
    pub method: String,
    pub path: String,
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

#[derive(Clone, Debug, Default)]
pub struct Answer {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
    /// Hangs up after so many bytes of the body.
    pub cut_at: Option<usize>,
}

#[derive(Default)]
struct State {
    /// By their paths.
    documents: BTreeMap<String, (String, Vec<u8>)>,
    /// The `Authorization` header of the one login.
    login: Option<String>,
    /// Where tokens are issued, if the password does not do.
    realm: Option<String>,
    interceptor: Option<Interceptor>,
    asked: Vec<Asked>,
}

impl Answer {
    pub fn status(status: u16) -> Self {
        Self {
            status,
            ..Self::default()
        }
    }

    #[must_use]
    pub fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    #[must_use]
    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self {
            body: body.into(),
            ..self
        }
    }
}

impl MockRegistry {
    /// It speaks plain HTTP.
    pub fn start() -> Self {
        Self::start_with(None)
    }

    pub fn start_with(tls: Option<Arc<ServerConfig>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let host = listener.local_addr().unwrap().to_string();
        let state = Arc::new(Mutex::new(State::default()));
        let shared = Arc::downgrade(&state);
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (state, tls) = (shared.clone(), tls.clone());
                thread::spawn(move || match tls {
                    Some(tls) => {
                        let connection = ServerConnection::new(tls).unwrap();
                        serve(StreamOwned::new(connection, stream), &state)
                    }
                    None => serve(stream, &state),
                });
            }
        });
        Self { host, state }
    }

    /// `127.0.0.1:PORT`.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// Its entry among the registries that an administrator names.
    pub fn named(&self) -> RegistrySettings {
        RegistrySettings {
            host: self.host.clone(),
            plain_http: true,
            mirrors: Vec::new(),
        }
    }

    /// Settings under which it may be called.
    pub fn settings(&self) -> Settings {
        Settings {
            registries: vec![self.named()],
            ..Settings::default()
        }
    }

    /// Stores the image as `REPOSITORY:TAG`, and gives its whole name.
    pub fn push(&self, name: &str, image: &TestImage) -> String {
        let (repository, tag) = name.split_once(':').unwrap();
        let documents = &mut self.state.lock().unwrap().documents;
        let mut store = |path: String, digest: &String| {
            let document = (digest.clone(), image.blobs[digest].clone());
            documents.insert(format!("/v2/{repository}/{path}"), document);
        };
        store(format!("manifests/{tag}"), &image.digest);
        for digest in image.blobs.keys() {
            store(format!("manifests/{digest}"), digest);
            store(format!("blobs/{digest}"), digest);
        }
        format!("{}/{name}", self.host)
    }

    /// Asks for this login from now on, and gives a Docker configuration that holds it.
    pub fn require_password(&self, user: &str, password: &str) -> String {
        let auth = BASE64_STANDARD.encode(format!("{user}:{password}"));
        self.state.lock().unwrap().login = Some(format!("Basic {auth}"));
        json!({"auths": {&self.host: {"auth": auth}}}).to_string()
    }

    /// Takes only the tokens that it issues at `/token`.
    pub fn require_tokens(&self) {
        self.state.lock().unwrap().realm = Some(format!("http://{}/token", self.host));
    }

    /// `change` gets each request with the right answer, and gives the one to send.
    pub fn intercept(&self, change: impl FnMut(&Asked, Answer) -> Answer + Send + 'static) {
        self.state.lock().unwrap().interceptor = Some(Box::new(change));
    }

    /// The requests since the last call.
    pub fn take_requests(&self) -> Vec<Asked> {
        std::mem::take(&mut self.state.lock().unwrap().asked)
    }
}

impl State {
    fn answer(&self, asked: &Asked) -> Answer {
        let authorization = asked.headers.get("authorization");
        let has_login = self.login.is_none() || authorization == self.login.as_ref();
        match &self.realm {
            Some(_) if asked.path.starts_with("/token") && has_login => {
                return Answer::status(200).body(r#"{"token": "granted"}"#);
            }
            Some(realm) if authorization.is_none_or(|given| given != "Bearer granted") => {
                let challenge = format!(r#"Bearer realm="{realm}",service="mock""#);
                return Answer::status(401).header("WWW-Authenticate", challenge);
            }
            None if !has_login => {
                return Answer::status(401).header("WWW-Authenticate", r#"Basic realm="mock""#);
            }
            _ => {}
        }
        let Some((digest, bytes)) = self.documents.get(&asked.path) else {
            return Answer::status(404);
        };
        let first_byte = |range: &String| {
            range
                .strip_prefix("bytes=")?
                .strip_suffix('-')?
                .parse()
                .ok()
        };
        match asked.headers.get("range").and_then(first_byte) {
            Some::<usize>(from) => Answer::status(206).body(&bytes[from..]),
            None => Answer::status(200)
                .header("Docker-Content-Digest", digest)
                .body(&bytes[..]),
        }
    }
}

/// Answers one request, unless the registry has been dropped.
fn serve(mut stream: impl Read + Write, state: &Weak<Mutex<State>>) -> io::Result<()> {
    let asked = read_request(&mut stream)?;
    let Some(state) = state.upgrade() else {
        return Ok(());
    };
    let mut state = state.lock().unwrap();
    let mut answer = state.answer(&asked);
    if let Some(change) = &mut state.interceptor {
        answer = change(&asked, answer);
    }
    state.asked.push(asked.clone());
    drop(state);
    let mut head = vec![
        format!("HTTP/1.1 {} Mock", answer.status),
        "Connection: close".to_owned(),
        format!("Content-Length: {}", answer.body.len()),
    ];
    head.extend(
        answer
            .headers
            .iter()
            .map(|(name, value)| format!("{name}: {value}")),
    );
    stream.write_all((head.join("\r\n") + "\r\n\r\n").as_bytes())?;
    if asked.method != "HEAD" {
        answer.body.truncate(answer.cut_at.unwrap_or(usize::MAX));
        stream.write_all(&answer.body)?;
    }
    stream.flush()
}

fn read_request(stream: impl Read) -> io::Result<Asked> {
    let mut stream = BufReader::new(stream);
    let mut lines = stream.by_ref().lines();
    let first = lines.next().ok_or(io::ErrorKind::UnexpectedEof)??;
    let mut words = first.split(' ').map(str::to_owned);
    let mut asked = Asked {
        method: words.next().unwrap_or_default(),
        path: words.next().unwrap_or_default(),
        ..Asked::default()
    };
    for line in lines {
        let line = line?;
        let Some((name, value)) = line.split_once(": ") else {
            break;
        };
        asked.headers.insert(name.to_lowercase(), value.to_owned());
    }
    let length = asked.headers.get("content-length");
    let length = length.and_then(|length| length.parse().ok()).unwrap_or(0);
    stream.take(length).read_to_string(&mut asked.body)?;
    Ok(asked)
}
