//! Answers a registry's challenge: with the password itself, or with a token from the service that it names.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use ureq::http::{Method, header};

use super::{
    failure::{self, Received},
    http::{Http, Request, Response, parse_url},
};
use crate::{Error, keyring::Login, source::read_document};

#[derive(Deserialize)]
struct Grant {
    token: Option<String>,
    access_token: Option<String>,
}

/// The `Authorization` header that answers a 401, if there is one to try.
pub(super) fn answer(
    http: &Http,
    refusal: &Response,
    repository: &str,
    login: Option<&Login>,
) -> Result<Option<String>, Error> {
    let challenges = refusal.headers().get_all(header::WWW_AUTHENTICATE);
    let bearer = challenges.iter().find_map(|challenge| {
        let (scheme, parameters) = challenge.to_str().ok()?.trim().split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then_some(parameters)
    });
    let Some(parameters) = bearer else {
        return Ok(login.and_then(basic));
    };
    let token = token(http, &token_request(parameters, repository, login)?)?;
    Ok(Some(format!("Bearer {token}")))
}

fn basic(login: &Login) -> Option<String> {
    let Login::Password { user, password } = login else {
        return None;
    };
    let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
    Some(format!("Basic {encoded}"))
}

/// The scope is ours and not the challenge's, so that no token can do more than pull this repository.
fn token_request(
    challenge: &str,
    repository: &str,
    login: Option<&Login>,
) -> Result<Request<'static>, Error> {
    let realm = parameter(challenge, "realm")
        .ok_or_else(|| Error::invalid("the registry names no service for its tokens"))?;
    let mut fields = form_urlencoded::Serializer::new(String::new());
    fields.extend_pairs(parameter(challenge, "service").map(|service| ("service", service)));
    fields.append_pair("scope", &format!("repository:{repository}:pull"));
    if let Some(Login::RefreshToken(token)) = login {
        fields.extend_pairs([
            ("grant_type", "refresh_token"),
            ("client_id", "rocm-contract"),
            ("refresh_token", token),
        ]);
        return Ok(Request {
            method: Method::POST,
            url: realm.to_owned(),
            form: Some(fields.finish()),
            ..Request::default()
        });
    }
    let joint = if realm.contains('?') { '&' } else { '?' };
    Ok(Request {
        url: format!("{realm}{joint}{}", fields.finish()),
        authorization: login.and_then(basic),
        ..Request::default()
    })
}

fn token(http: &Http, request: &Request) -> Result<String, Error> {
    let response = http.send(request)?;
    if !response.status().is_success() {
        return Err(failure::of_response(&parse_url(&request.url)?, response));
    }
    let grant = serde_json::from_slice::<Grant>(&read_document(Received::of(response))?).ok();
    let is_usable =
        |token: &String| !token.is_empty() && token.chars().all(|c| c.is_ascii_graphic());
    grant
        .and_then(|grant| {
            grant
                .token
                .into_iter()
                .chain(grant.access_token)
                .find(is_usable)
        })
        .ok_or_else(|| Error::invalid("the registry's token service gave no token"))
}

/// One value in a list such as `realm="https://a/token",scope="x:pull,push"`.
fn parameter<'a>(mut list: &'a str, wanted: &str) -> Option<&'a str> {
    loop {
        let (name, rest) = list.split_once('=')?;
        let (value, rest) = match rest.trim_start().strip_prefix('"') {
            Some(quoted) => quoted.split_once('"')?,
            None => rest.split_once(',').unwrap_or((rest, "")),
        };
        if name.trim_matches([',', ' ']).eq_ignore_ascii_case(wanted) {
            return Some(value.trim());
        }
        list = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::parameter;

    #[test]
    fn a_challenge_is_read_with_or_without_quotes() {
        let list = r#"scope="a:pull,realm=x", Realm="https://a/t?b=c",service=hub"#;
        assert_eq!(parameter(list, "realm"), Some("https://a/t?b=c"));
        assert_eq!(parameter(list, "service"), Some("hub"));
        assert_eq!(parameter(list, "error"), None);
        assert_eq!(parameter(r#"realm="open"#, "realm"), None);
    }
}
