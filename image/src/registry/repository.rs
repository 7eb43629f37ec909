//! One repository at one address, under one login.

use std::{cell::RefCell, io::Read};

use ureq::http::Method;

use super::{
    auth,
    download::Download,
    failure::{self, Received},
    http::{Http, Request, Response, header_text, parse_url},
};
use crate::{
    Error,
    digest::Digest,
    keyring::Login,
    manifest::Descriptor,
    reference::Reference,
    source::{Source, read_document},
};

const MANIFEST_TYPES: &str = "application/vnd.oci.image.index.v1+json, \
    application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, \
    application/vnd.docker.distribution.manifest.v2+json";

pub(crate) struct Repository<'a> {
    pub(super) http: &'a Http,
    /// The registry in the image's name, which a mirror stands in for.
    pub(super) registry: String,
    /// Such as `https://registry.example`.
    pub(super) base_url: String,
    pub(super) name: String,
    pub(super) login: Option<Login>,
    pub(super) authorization: RefCell<Option<String>>,
}

impl Repository<'_> {
    /// Asks with HEAD, which Docker Hub does not count as a pull.
    pub(super) fn resolve(&self, reference: &Reference) -> Result<Digest, Error> {
        let response = self.send(self.for_manifest(Method::HEAD, &reference.version))?;
        let stated = header_text(&response, "docker-content-digest")
            .and_then(|digest| Digest::try_from(digest.to_owned()).ok());
        if let Some(digest) = reference.digest.clone().or(stated) {
            return Ok(digest);
        }
        let manifest = self.document(self.for_manifest(Method::GET, &reference.version))?;
        Ok(Digest::of(&manifest))
    }

    pub(super) fn layer_from(&self, digest: &Digest, offset: u64) -> Result<Response, Error> {
        self.send(Request {
            layer_from: Some(offset),
            ..self.for_blob(digest)
        })
    }

    fn for_manifest(&self, method: Method, version: &str) -> Request<'static> {
        Request {
            method,
            url: format!("{}/v2/{}/manifests/{version}", self.base_url, self.name),
            accept: Some(MANIFEST_TYPES),
            ..Request::default()
        }
    }

    fn for_blob(&self, digest: &Digest) -> Request<'static> {
        Request {
            url: format!("{}/v2/{}/blobs/{digest}", self.base_url, self.name),
            ..Request::default()
        }
    }

    fn document(&self, request: Request) -> Result<Vec<u8>, Error> {
        read_document(Received::of(self.send(request)?))
    }

    /// A token may last only a minute, so any request can be challenged.
    fn send(&self, mut request: Request) -> Result<Response, Error> {
        request
            .authorization
            .clone_from(&self.authorization.borrow());
        let mut response = self.http.send(&request)?;
        if !response.status().is_success()
            && let Some(answer) =
                auth::answer(self.http, &response, &self.name, self.login.as_ref())?
        {
            self.authorization.replace(Some(answer.clone()));
            request.authorization = Some(answer);
            response = self.http.send(&request)?;
        }
        if response.status().is_success() {
            return Ok(response);
        }
        Err(failure::of_response(&parse_url(&request.url)?, response))
    }
}

impl Source for Repository<'_> {
    fn origin(&self) -> &str {
        &self.registry
    }

    fn manifest(&self, digest: &Digest) -> Result<Vec<u8>, Error> {
        self.document(self.for_manifest(Method::GET, &digest.to_string()))
    }

    fn configuration(&self, digest: &Digest) -> Result<Vec<u8>, Error> {
        self.document(self.for_blob(digest))
    }

    fn layer(&self, layer: &Descriptor) -> Result<Box<dyn Read + '_>, Error> {
        Ok(Box::new(Download::start(self, layer)?))
    }
}
