//! Logins for registries, from pull secrets or from Docker's configuration.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    env, fmt, fs,
    io::{self, Write},
    path::PathBuf,
    process::{Command, Stdio},
};

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use serde::{Deserialize, de::DeserializeOwned};
use wildmatch::WildMatch;

use crate::{Error, ErrorKind};

/// Each one that is tried costs a few requests.
const MAX_LOGINS_TRIED: usize = 16;
/// The name under which Docker keeps its login for Docker Hub.
const DOCKER_HUB_KEY: &str = "https://index.docker.io/v1/";

#[derive(Clone, Default)]
pub struct Keyring {
    logins: Vec<(Scope, Login)>,
    /// Programs that give logins, by registry. Only [`Keyring::of_user`] names any.
    helpers: BTreeMap<String, String>,
    default_helper: Option<String>,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Login {
    Password { user: String, password: String },
    RefreshToken(String),
}

/// The images that a login is for.
#[derive(Clone)]
struct Scope {
    host: String,
    path: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct DockerConfig {
    auths: Option<BTreeMap<String, Auth>>,
    cred_helpers: Option<BTreeMap<String, String>>,
    creds_store: Option<String>,
}

#[derive(Deserialize)]
struct Auth {
    #[serde(rename = "auth")]
    encoded: Option<String>,
    #[serde(alias = "Username")]
    username: Option<String>,
    #[serde(alias = "Password", alias = "Secret")]
    password: Option<String>,
    identitytoken: Option<String>,
}

impl fmt::Debug for Keyring {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "Keyring({} logins)", self.logins.len())
    }
}

impl Keyring {
    /// Adds the logins of a `.dockerconfigjson` or a `.dockercfg`. Any helper that it names is ignored.
    pub fn add_docker_config(&mut self, json: &[u8]) -> Result<(), Error> {
        let auths = match parse::<DockerConfig>(json)?.auths {
            Some(auths) => auths,
            // The older format has the registries at the top.
            None => parse(json).unwrap_or_default(),
        };
        for (key, auth) in auths {
            let login = auth.login().map_err(|error| error.during(&key))?;
            self.logins
                .extend(login.map(|login| (Scope::parse(&key), login)));
        }
        Ok(())
    }

    /// The logins that `docker` would use for this process's user, with its credential helpers.
    pub fn of_user() -> Result<Self, Error> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
        let in_home = || Some(PathBuf::from(variable("HOME")?).join(".docker"));
        let Some(folder) = variable("DOCKER_CONFIG")
            .map(PathBuf::from)
            .or_else(in_home)
        else {
            return Ok(Self::default());
        };
        let file = folder.join("config.json");
        let keyring = match fs::read(&file) {
            Ok(json) if json.trim_ascii().is_empty() => Ok(Self::default()),
            Ok(json) => Self::with_helpers(&json),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            Err(error) => Err(Error::invalid(error.to_string())),
        };
        keyring.map_err(|error| error.during(format!("cannot read {}", file.display())))
    }

    fn with_helpers(json: &[u8]) -> Result<Self, Error> {
        let config: DockerConfig = parse(json)?;
        let helpers = config.cred_helpers.unwrap_or_default().into_iter();
        let mut keyring = Self {
            logins: Vec::new(),
            helpers: helpers
                .map(|(key, helper)| (Scope::parse(&key).host, helper))
                .collect(),
            default_helper: config.creds_store,
        };
        keyring.add_docker_config(json)?;
        Ok(keyring)
    }

    /// The logins for one repository, the most specific first.
    pub(crate) fn logins(&self, registry: &str, repository: &str) -> Result<Vec<Login>, Error> {
        let mut fitting: Vec<_> = self.logins.iter().collect();
        fitting.retain(|(scope, _)| scope.holds(registry, repository));
        fitting.sort_by_key(|(scope, _)| Reverse(scope.path.len()));
        let helper = self.helpers.get(registry).or(self.default_helper.as_ref());
        let from_helper = match helper.filter(|helper| !helper.is_empty()) {
            Some(helper) => ask_helper(helper, registry)?,
            None => None,
        };
        let stored = fitting.into_iter().map(|(_, login)| login.clone());
        let mut logins: Vec<Login> = from_helper.into_iter().chain(stored).collect();
        logins.dedup();
        logins.truncate(MAX_LOGINS_TRIED);
        Ok(logins)
    }
}

impl Scope {
    fn parse(key: &str) -> Self {
        let key = key.trim();
        let key = key.split_once("://").map_or(key, |(_, rest)| rest);
        let (host, path) = key.split_once('/').unwrap_or((key, ""));
        let path = match path.split_once('/') {
            Some(("v1" | "v2", rest)) => rest,
            _ => path,
        };
        let host = match host.to_ascii_lowercase().as_str() {
            "index.docker.io" | "registry-1.docker.io" => "docker.io".to_owned(),
            other => other.to_owned(),
        };
        Self {
            host,
            path: path.trim_end_matches('/').to_owned(),
        }
    }

    /// As for the kubelet, `*` stands for one part of a host's name, and the port must be the same.
    fn holds(&self, registry: &str, repository: &str) -> bool {
        let (patterns, parts) = (self.host.split(['.', ':']), registry.split(['.', ':']));
        self.host.contains(':') == registry.contains(':')
            && patterns.clone().count() == parts.clone().count()
            && patterns
                .zip(parts)
                .all(|(pattern, part)| WildMatch::new(pattern).matches(part))
            && repository.starts_with(&self.path)
    }
}

impl Auth {
    fn login(self) -> Result<Option<Login>, Error> {
        let filled = |field: Option<String>| field.filter(|text| !text.is_empty());
        if let Some(token) = filled(self.identitytoken) {
            return Ok(Some(Login::RefreshToken(token)));
        }
        let pair = match filled(self.encoded) {
            Some(encoded) => Some(
                decode_pair(&encoded)
                    .ok_or_else(|| Error::invalid("its auth is not USER:PASSWORD in Base64"))?,
            ),
            None => self.username.zip(filled(self.password)),
        };
        Ok(pair.map(|(user, password)| match user.as_str() {
            "<token>" => Login::RefreshToken(password),
            _ => Login::Password { user, password },
        }))
    }
}

/// `base64` wraps its lines, and `echo` adds one.
fn decode_pair(encoded: &str) -> Option<(String, String)> {
    let digits = encoded.replace(|c: char| c.is_whitespace() || c == '=', "");
    let pair = String::from_utf8(BASE64_STANDARD_NO_PAD.decode(digits).ok()?).ok()?;
    let (user, password) = pair.trim_end_matches(['\r', '\n']).split_once(':')?;
    Some((user.to_owned(), password.to_owned()))
}

/// The parser's own message may quote a secret, so only the place is passed on.
fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T, Error> {
    let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
    serde_json::from_slice(json).map_err(|error| {
        Error::invalid(format!(
            "it is not in the format of Docker's logins, at line {}, column {}",
            error.line(),
            error.column()
        ))
    })
}

/// A helper fails when it has no login, so only one that cannot be started is an error.
fn ask_helper(helper: &str, registry: &str) -> Result<Option<Login>, Error> {
    let program = format!("docker-credential-{helper}");
    let key = if registry == "docker.io" {
        DOCKER_HUB_KEY
    } else {
        registry
    };
    let ask = || {
        let mut child = Command::new(&program)
            .arg("get")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        if let Some(mut input) = child.stdin.take() {
            // One that has left already shows in its status.
            _ = input.write_all(key.as_bytes());
        }
        child.wait_with_output()
    };
    let output = ask().map_err(|error| {
        let message = format!("cannot run {program}, which Docker's configuration names: {error}");
        Error::new(ErrorKind::Denied, message)
    })?;
    if !output.status.success() {
        return Ok(None);
    }
    parse(&output.stdout)
        .and_then(Auth::login)
        .map_err(|error| error.during(format!("the answer of {program}")))
}
