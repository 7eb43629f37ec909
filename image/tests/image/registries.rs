//! Reaching a registry: addresses, certificates, mirrors, proxies and failures.

use std::{net::TcpListener, sync::Arc, time::Duration};

use rocm_image::{
    Addresses,
    ErrorKind::{Denied, Forbidden, Invalid, NotFound, Unavailable},
    Keyring, Proxy, Reader, RegistrySettings, Settings,
    testing::{Answer, MockRegistry, TestImage},
};
use rustls::{ServerConfig, pki_types::PrivatePkcs8KeyDer};

use crate::support::{app, assert_fails, layer, noise, pull, targets};

fn anonymously(settings: Settings, name: &str) -> Result<String, rocm_image::Error> {
    pull(settings, name, &Keyring::default()).map(|report| targets(&report))
}

#[test]
fn resolving_costs_one_head_and_follows_a_moved_tag() {
    let registry = MockRegistry::start();
    let reader = Reader::new(registry.settings()).unwrap();
    let resolve =
        |image: &TestImage| reader.resolve(&registry.push("app:1", image), &Keyring::default());
    for image in [app("gfx90a"), app("gfx942")] {
        assert_eq!(resolve(&image), Ok(image.digest));
        let methods: Vec<String> = registry
            .take_requests()
            .into_iter()
            .map(|asked| asked.method)
            .collect();
        assert_eq!(methods, ["HEAD"]);
    }
    registry.intercept(|_, answer| Answer::status(200).body(answer.body));
    assert_eq!(resolve(&app("gfx950")), Ok(app("gfx950").digest));
}

#[test]
fn a_malformed_name_never_reaches_a_url() {
    let registry = MockRegistry::start();
    let reader = Reader::new(registry.settings()).unwrap();
    for rest in [
        "/App",
        "/a/../b",
        "/a?b",
        "/a:1#",
        "/a:..",
        "/a@sha256:ab",
        "/",
        "/a b",
        "0000/a",
    ] {
        let outcome = reader.resolve(&format!("{}{rest}", registry.host()), &Keyring::default());
        assert_fails(outcome, Invalid, " is not a");
    }
    assert!(registry.take_requests().is_empty());
}

#[test]
fn a_registry_that_nobody_named_is_not_called_even_through_another() {
    let (registry, unnamed) = (MockRegistry::start(), MockRegistry::start());
    let name = registry.push("app:1", &app("gfx942"));
    let direct = unnamed.push("app:1", &app("gfx942"));
    assert_fails(
        anonymously(registry.settings(), &direct),
        Forbidden,
        "loopback",
    );
    for scheme in ["http", "https"] {
        let url = format!("{scheme}://{}/v2/", unnamed.host());
        for answer in [
            Answer::status(302).header("Location", &url),
            Answer::status(401).header("WWW-Authenticate", format!(r#"Bearer realm="{url}""#)),
        ] {
            registry.intercept(move |_, _| answer.clone());
            assert_fails(
                anonymously(registry.settings(), &name),
                Forbidden,
                "may not be called",
            );
        }
    }
    assert!(unnamed.take_requests().is_empty());
}

#[test]
fn a_private_certificate_is_trusted_only_when_it_is_given() {
    let certified = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(certified.signing_key.serialize_der());
    #[allow(deprecated, reason = "ring is the only provider that is linked")]
    let tls = ServerConfig::builder()
        .with_no_client_auth()
        .with_single_cert(vec![certified.cert.der().clone()], key.into());
    let registry = MockRegistry::start_with(Some(Arc::new(tls.unwrap())));
    let name = registry.push("app:1", &app("gfx942"));
    let trusting = |pem: &str| Settings {
        addresses: Addresses::Any,
        extra_roots_pem: pem.to_owned(),
        ..Settings::default()
    };
    assert_fails(
        anonymously(trusting(""), &name),
        Forbidden,
        "is not trusted",
    );
    let pasted = format!("$ cat ca.crt\n{}", certified.cert.pem()).replace('\n', "\r\n");
    assert_eq!(anonymously(trusting(&pasted), &name).unwrap(), "gfx942");
    assert_fails(Reader::new(trusting("ca.crt")).map(drop), Invalid, "PEM");
}

#[test]
fn a_mirror_comes_first_and_gets_no_login_but_its_own() {
    let (registry, mirror) = (MockRegistry::start(), MockRegistry::start());
    let name = registry.push("app:1", &app("gfx90a"));
    let mut keys = Keyring::default();
    keys.add_docker_config(registry.require_password("user", "word").as_bytes())
        .unwrap();
    let mut settings = registry.settings();
    settings.registries[0].mirrors = vec![format!("{}/cache/", mirror.host())];
    settings.registries.push(mirror.named());
    let read = || targets(&pull(settings.clone(), &name, &keys).unwrap());
    assert_eq!(read(), "gfx90a");
    mirror.push("cache/app:1", &app("gfx942"));
    assert_eq!(read(), "gfx942");
    mirror.require_password("user", "word");
    assert_eq!(read(), "gfx90a");
    mirror.intercept(|_, _| Answer::status(503));
    assert_fails(
        anonymously(settings.clone(), &name),
        Unavailable,
        "denies access",
    );
}

#[test]
fn a_proxy_carries_the_requests() {
    let (registry, proxy) = (MockRegistry::start(), MockRegistry::start());
    let name = registry.push("app:1", &app("gfx942"));
    let settings = Settings {
        proxy: Some(Proxy::new(&format!("http://{}", proxy.host())).unwrap()),
        ..registry.settings()
    };
    anonymously(settings, &name).unwrap_err();
    assert!(proxy.take_requests()[0].path.contains(registry.host()));
    assert!(registry.take_requests().is_empty());
}

#[test]
fn failures_that_pass_are_told_from_those_that_do_not() {
    let registry = MockRegistry::start();
    let name = registry.push("app:1", &app("gfx942"));
    let failing_with = |answer: Answer| {
        registry.intercept(move |_, _| answer.clone());
        anonymously(registry.settings(), &name)
    };
    for (status, kind) in [
        (403, Denied),
        (404, NotFound),
        (400, Invalid),
        (502, Unavailable),
    ] {
        assert_fails(
            failing_with(Answer::status(status)),
            kind,
            &format!("HTTP {status}"),
        );
    }
    assert_fails(
        failing_with(Answer::status(302).header("Location", "/v2/")),
        Invalid,
        "redirects more",
    );
    let limited = failing_with(Answer::status(429).header("Retry-After", "600")).unwrap_err();
    assert_eq!(
        (limited.kind, limited.retry_after),
        (Unavailable, Some(Duration::from_mins(10)))
    );

    let mut is_busy = false;
    registry.intercept(move |_, answer| {
        is_busy = !is_busy;
        if is_busy {
            Answer::status(429).header("Retry-After", "0")
        } else {
            answer
        }
    });
    assert_eq!(anonymously(registry.settings(), &name).unwrap(), "gfx942");
}

#[test]
fn a_silent_registry_is_given_up() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = silent.local_addr().unwrap().to_string();
    let name = format!("{host}/app");
    let mut settings = Settings::default();
    settings.registries.push(RegistrySettings {
        host,
        ..RegistrySettings::default()
    });
    settings.limits.silence = Duration::from_millis(50);
    assert_fails(anonymously(settings, &name), Unavailable, "cannot reach");
}

#[test]
fn a_download_that_breaks_off_goes_on_where_it_stopped() {
    let registry = MockRegistry::start();
    let image = TestImage::of(&[layer()
        .file("libnoise.so", noise(50_000))
        .rocm("usr", "6.3.1", "a")]);
    let name = registry.push("app:1", &image);
    let cut = |answer| Answer {
        cut_at: Some(20_000),
        ..answer
    };
    registry.intercept(move |_, answer| cut(answer));
    assert!(
        pull(registry.settings(), &name, &Keyring::default())
            .unwrap()
            .has_rocm()
    );
    registry.intercept(move |_, answer| Answer {
        status: 200,
        ..cut(answer)
    });
    assert_fails(
        anonymously(registry.settings(), &name),
        Unavailable,
        "broke off",
    );
}
