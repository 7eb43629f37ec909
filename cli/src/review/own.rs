//! Which review is the caller's own. Editing another person's review would make it count for the caller instead.

use rocm_contract::{
    identity::short_digest,
    review::{Decision, Review},
};

use crate::cluster::Cluster;

const MAX_NAME_CHARS: usize = 24;

/// The approvals of a combination, ended or not, by name.
pub fn approvals<'a>(
    cluster: &'a Cluster,
    fingerprint: &'a str,
) -> impl Iterator<Item = (&'a String, &'a Review)> {
    cluster.reviews.iter().filter(move |(_, review)| {
        review.fingerprint == fingerprint
            && review.decision == Decision::Approved
            && review.is_consistent()
    })
}

/// The name of the approval that `user` has, or else a free one. An unknown user gets the fingerprint's own name.
pub fn approval_name(cluster: &Cluster, fingerprint: &str, user: Option<&str>) -> String {
    let is_theirs = |(name, review): &(&String, &Review)| {
        let person = review.authorship.person();
        // One that was written before writers were recorded is nobody's, and so is anyone's to change.
        match person.zip(user) {
            Some((person, user)) => person == user,
            None => *name == fingerprint,
        }
    };
    let own = approvals(cluster, fingerprint).filter(is_theirs);
    match own.min_by_key(|(_, review)| review.authorship.person().is_none()) {
        Some((name, _)) => name.clone(),
        None => free_name(cluster, fingerprint, user),
    }
}

/// `plain` if no review has that name, or else `plain` with the user's name added.
pub fn free_name(cluster: &Cluster, plain: &str, user: Option<&str>) -> String {
    let is_taken = |name: &str| {
        cluster.reviews.contains_key(name) || cluster.unreadable_reviews.contains_key(name)
    };
    if !is_taken(plain) {
        return plain.to_owned();
    }
    let personal = format!("{plain}-{}", as_name(user.unwrap_or_default()));
    let mut name = personal.clone();
    let mut number = 1;
    while is_taken(&name) {
        number += 1;
        name = format!("{personal}-{number}");
    }
    name
}

/// The letters and digits of a user's name, and a digest that tells similar names apart.
fn as_name(user: &str) -> String {
    let last_part = user.rsplit([':', '#', '/']).next().unwrap_or_default();
    let letters = last_part.chars().take_while(|c| *c != '@');
    let readable: String = letters
        .filter(char::is_ascii_alphanumeric)
        .take(MAX_NAME_CHARS)
        .collect();
    let digest = short_digest("reviewer/v1", [user]);
    let name = format!("{}-{}", readable.to_lowercase(), &digest[..6]);
    name.trim_start_matches('-').to_owned()
}

/// The approval whose terms a new one starts from: a live one before one that has ended, and then the caller's own.
pub fn precedent<'a>(
    cluster: &'a Cluster,
    fingerprint: &'a str,
    own_name: &str,
) -> Option<&'a Review> {
    let here = approvals(cluster, fingerprint).map(|(name, review)| (name != own_name, review));
    let imported = cluster.imported.approvals.iter();
    let imported = imported.filter(|review| review.fingerprint == fingerprint);
    here.chain(imported.map(|review| (true, review)))
        .min_by_key(|(is_anothers, review)| (review.has_expired(cluster.now), *is_anothers))
        .map(|(_, review)| review)
}
