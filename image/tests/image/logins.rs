//! Which login goes where.

use rocm_image::{
    ErrorKind::{Denied, Invalid},
    Keyring, Reader,
    testing::{Answer, MockRegistry},
};
use serde_json::json;

use crate::support::{app, assert_fails, pull, targets};

/// `user:hunter2`.
const AUTH: &str = "dXNlcjpodW50ZXIy";

fn keys(config: &impl ToString) -> Keyring {
    let mut keys = Keyring::default();
    keys.add_docker_config(config.to_string().as_bytes())
        .unwrap();
    keys
}

#[test]
fn a_private_image_needs_its_login_even_by_digest() {
    for has_tokens in [false, true] {
        let (registry, image) = (MockRegistry::start(), app("gfx942"));
        let name = format!("{}@{}", registry.push("team/app:1", &image), image.digest);
        let wrong = keys(&registry.require_password("user", "old"));
        let right = registry.require_password("user", "hunter2");
        if has_tokens {
            registry.require_tokens();
        }
        let reader = Reader::new(registry.settings()).unwrap();
        assert_fails(
            reader.resolve(&name, &Keyring::default()),
            Denied,
            "no login for 127.0.0.1",
        );
        assert_fails(reader.resolve(&name, &wrong), Denied, "denies access");
        let mut both = wrong;
        both.add_docker_config(right.as_bytes()).unwrap();
        assert_eq!(reader.resolve(&name, &both), Ok(image.digest));
        assert_eq!(
            targets(&pull(registry.settings(), &name, &both).unwrap()),
            "gfx942"
        );
    }
}

#[test]
fn a_login_is_used_however_it_is_written_and_only_where_it_belongs() {
    let registry = MockRegistry::start();
    let name = registry.push("team/app:1", &app("gfx942"));
    registry.require_password("user", "hunter2");
    let (host, reader) = (registry.host(), Reader::new(registry.settings()).unwrap());
    let under = |key: String| json!({"auths": {key: {"auth": AUTH}}}).to_string();
    for (config, is_used) in [
        (under(format!("https://{host}/v2/")), true),
        (under(format!("{host}/team")), true),
        (under(host.replace("127", "*")), true),
        (format!("\u{feff}{}\r\n", under(host.to_owned())), true),
        (
            json!({host: {"username": "user", "password": "hunter2"}}).to_string(),
            true,
        ),
        (
            json!({"auths": {host: {"auth": "dXNlcjpo\ndW50ZXIyCg=="}}}).to_string(),
            true,
        ),
        (under(format!("{host}/other")), false),
        (under("127.0.0.1".to_owned()), false),
        (under("*".to_owned()), false),
        // A pull secret must never start a program.
        (
            json!({"credsStore": "absent", "auths": {host: {"auth": AUTH}}}).to_string(),
            true,
        ),
    ] {
        assert_eq!(
            reader.resolve(&name, &keys(&config)).is_ok(),
            is_used,
            "{config}"
        );
        let requests = registry.take_requests();
        let was_sent = requests
            .iter()
            .any(|asked| asked.headers.contains_key("authorization"));
        assert_eq!(was_sent, is_used, "{config}");
    }
}

#[test]
fn no_message_holds_a_secret() {
    for config in [
        json!({"auths": {"a.example": "hunter2"}}),
        json!({"auths": {"a.example": {"auth": "hunter2!"}}}),
    ] {
        let error = Keyring::default()
            .add_docker_config(config.to_string().as_bytes())
            .unwrap_err();
        assert!(
            error.kind == Invalid && !error.message.contains("hunter2"),
            "{error}"
        );
    }
    let keys = keys(&json!({"auths": {"a.example": {"auth": AUTH}}}));
    assert_eq!(format!("{keys:?}"), "Keyring(1 logins)");
}

#[test]
fn a_redirect_gets_no_credential_and_cannot_ask_for_one() {
    let (registry, storage, image) = (MockRegistry::start(), MockRegistry::start(), app("gfx942"));
    let name = registry.push("app:1", &image);
    storage.push("app:1", &image);
    let keys = keys(&registry.require_password("user", "hunter2"));
    let host = storage.host().to_owned();
    registry.intercept(move |asked, answer| match answer.status {
        200 if asked.path.contains("/blobs/") => {
            Answer::status(307).header("Location", format!("http://{host}{}", asked.path))
        }
        _ => answer,
    });
    let mut settings = registry.settings();
    settings.registries.push(storage.named());
    pull(settings.clone(), &name, &keys).unwrap();
    storage.require_tokens();
    assert_fails(pull(settings, &name, &keys), Denied, storage.host());
    let requests = storage.take_requests();
    assert_eq!(requests.len(), 3);
    assert!(
        requests
            .iter()
            .all(|asked| !asked.headers.contains_key("authorization"))
    );
}

#[test]
fn a_token_that_expires_is_renewed_and_a_refresh_token_is_posted() {
    let registry = MockRegistry::start();
    let name = registry.push("app:1", &app("gfx942"));
    registry.require_tokens();
    let challenge = format!(r#"Bearer realm="http://{}/token""#, registry.host());
    let mut has_expired = false;
    registry.intercept(move |asked, answer| {
        if asked.path.contains("/blobs/") && !std::mem::replace(&mut has_expired, true) {
            return Answer::status(401).header("WWW-Authenticate", &challenge);
        }
        answer
    });
    let keys = keys(&json!({"auths": {registry.host(): {"identitytoken": "a+b"}}}));
    pull(registry.settings(), &name, &keys).unwrap();
    let mut posts = registry.take_requests();
    posts.retain(|asked| asked.method == "POST");
    assert_eq!(posts.len(), 2);
    for field in ["refresh_token=a%2Bb", "scope=repository%3Aapp%3Apull"] {
        assert!(posts[1].body.contains(field), "{}", posts[1].body);
    }
}
