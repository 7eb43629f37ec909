//! Stamps a review with who is writing it. An admission policy then checks that, with or without the operator.

use axum::Json;
use jiff::Timestamp;
use kube::core::admission::AdmissionReview;

use super::reply::{self, Reply};
use crate::{cache::SlimReview, rules::reviews};

pub async fn stamp(Json(admission): Json<AdmissionReview<SlimReview>>) -> Reply {
    let (request, review) = reply::open(admission)?;
    let user = request.user_info.username.as_deref();
    let user = user.ok_or(reply::Error::Incomplete)?;
    let old = request.old_object.as_ref().map(|old| &old.spec);
    let patch = reviews::stamp(&review.spec, old, user, Timestamp::now());
    reply::allow((&request).into(), patch)
}
