//! What `approve` and `revoke` share: their arguments, and showing, confirming and saving reviews.

use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use rocm_contract::{
    authorship::Authorship,
    review::{Decision, Review},
};
use rocm_crds::RocmReview;
use serde::Serialize;

use super::targets::Targets;
use crate::{
    api::ApiServer,
    cluster::Cluster,
    connection::Connection,
    output::{Format, Output, count, printable},
    review::{self, Effects, Plan, Proposal, Refusal, Signature},
    select::Selected,
};

#[derive(Debug, clap::Args)]
#[group(id = "decision")]
pub struct Args {
    #[command(flatten)]
    targets: Targets,
    /// The reason for the decision, which is kept in the review.
    #[arg(long, value_name = "TEXT", value_parser = text::<4096>)]
    reason: String,
    /// The reviewer's name as free text [default: your user name]. The review always counts for your user name in the
    /// cluster.
    #[arg(long, value_name = "NAME", value_parser = text::<253>)]
    reviewer: Option<String>,
    /// Change nothing. With -o yaml, print the review for a pull request.
    #[arg(long, value_enum, value_name = "WHERE", default_value = "none")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "client")]
    dry_run: DryRun,
    /// Do not ask, even on a terminal.
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum DryRun {
    None,
    Client,
    Server,
}

#[derive(Debug, thiserror::Error)]
#[error("expected 1 to {0} characters")]
pub struct WrongLength(usize);

/// The resource's own limits, checked here so that a dry run prints nothing that the server would refuse.
pub fn text<const MAX: usize>(text: &str) -> Result<String, WrongLength> {
    let text = text.trim();
    let fits = (1..=MAX).contains(&text.chars().count());
    fits.then(|| text.to_owned()).ok_or(WrongLength(MAX))
}

pub async fn run(
    connection: &Connection,
    args: &Args,
    decision: Decision,
    propose: impl FnOnce(&Cluster, &[Selected], &Signature) -> Plan,
) -> Result<String> {
    let imported = args.targets.read_files()?;
    let api = ApiServer::connect(connection).await?;
    let (user, cluster) = tokio::join!(api.user_name(), api.cluster());
    let cluster = Cluster {
        imported,
        ..cluster?
    };
    let signature = args.signature(&cluster, decision, user)?;
    let selected = args.targets.select(&api, &cluster).await?;
    let mut plan = propose(&cluster, &selected, &signature);
    // What was named is all or nothing. Of what a selector or a file brings, the rest goes ahead.
    if !plan.left_out.is_empty() && (args.targets.are_named() || selected.len() == 1) {
        bail!(plan.left_out.remove(0));
    }
    args.check_takes_over_nothing(&cluster, &plan, &signature)?;

    // With -o, standard output holds the reviews and nothing else, so that it can go straight into a file.
    let effects = Effects::of(&cluster, &plan.proposals);
    let summary = printable(&review::summary(&cluster, &plan, &effects));
    match args.output.format {
        Format::Text => io::stdout().write_all(summary.as_bytes())?,
        Format::Json | Format::Yaml => io::stderr().write_all(summary.as_bytes())?,
    }
    if !plan.proposals.is_empty() {
        args.confirm(decision, plan.proposals.len(), &effects)?;
        args.save(&api, &cluster, &plan.proposals).await?;
    }
    ensure!(
        plan.left_out.is_empty(),
        Refusal::LeftOut(plan.left_out.len())
    );
    Ok(String::new())
}

impl Args {
    fn prints_manifest(&self) -> bool {
        self.dry_run == DryRun::Client && self.output.format != Format::Text
    }

    fn signature(
        &self,
        cluster: &Cluster,
        decision: Decision,
        user: Result<String>,
    ) -> Result<Signature> {
        let (user, reviewer) = match (user, self.reviewer.clone()) {
            (Ok(user), reviewer) => (Some(user.clone()), reviewer.unwrap_or(user)),
            (Err(_), Some(reviewer)) => (None, reviewer),
            // Nothing may stand in the way of a revocation.
            (Err(_), None) if decision == Decision::Revoked => (None, "unknown".to_owned()),
            (Err(error), None) => return Err(error).context("give --reviewer"),
        };
        // A manifest is written by whoever applies it. While one approval is enough it keeps one name, and so one file.
        let is_anyones = self.prints_manifest() && cluster.required_reviews == 1;
        Ok(Signature {
            user: user.filter(|_| !is_anyones),
            reviewer,
            reason: self.reason.clone(),
        })
    }

    fn check_takes_over_nothing(
        &self,
        cluster: &Cluster,
        plan: &Plan,
        signature: &Signature,
    ) -> Result<()> {
        if signature.user.is_some() || self.dry_run == DryRun::Client {
            return Ok(());
        }
        for Proposal { name, review, .. } in &plan.proposals {
            let stored = cluster.reviews.get(name);
            let person = stored.and_then(|stored| stored.authorship.person());
            if let (Decision::Approved, Some(person)) = (review.decision, person) {
                bail!(
                    "rocmreview {name} is by {person}, and the API server does not say whether that is you"
                );
            }
        }
        Ok(())
    }

    fn confirm(&self, decision: Decision, combinations: usize, effects: &Effects) -> Result<()> {
        if self.yes || self.dry_run != DryRun::None {
            return Ok(());
        }
        if !(io::stdin().is_terminal() && io::stderr().is_terminal()) {
            // A script that names one combination knows what it closes, and its revocation must never fail.
            let closes = decision == Decision::Revoked || effects.closes.count() > 0;
            ensure!(!closes || self.targets.is_one_name(), Refusal::CannotAsk);
            return Ok(());
        }
        let verb = match decision {
            Decision::Approved => "Approve",
            Decision::Revoked => "Revoke",
        };
        match combinations {
            1 => write!(io::stderr(), "{verb}? [y/N] ")?,
            many => write!(
                io::stderr(),
                "{verb} {}? [y/N] ",
                count(many, "combination")
            )?,
        }
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        ensure!(
            ["y", "yes"].contains(&answer.trim().to_lowercase().as_str()),
            Refusal::Declined
        );
        Ok(())
    }

    /// Each line is printed as its review is written, so that it is plain how far a failed command came.
    async fn save(&self, api: &ApiServer, cluster: &Cluster, proposals: &[Proposal]) -> Result<()> {
        for (name, review) in proposals.iter().flat_map(Proposal::writes) {
            let save = |dry_run| api.save_review(name, review, cluster.reviews.get(name), dry_run);
            let outcome = match self.dry_run {
                DryRun::Client => "not written (dry run)".to_owned(),
                DryRun::Server => format!("{} (server dry run)", save(true).await?),
                DryRun::None => save(false).await?.to_string(),
            };
            if self.output.format == Format::Text {
                // A closed pipe must not leave the other reviews unwritten.
                _ = writeln!(io::stdout(), "rocmreview.rocmcontract.io/{name} {outcome}");
            }
        }
        // Whoever applies the output needs the narrowed reviews too.
        let mut manifests = Vec::new();
        for proposal in proposals {
            let shown = if self.dry_run == DryRun::None {
                1
            } else {
                usize::MAX
            };
            let reviews = proposal.writes().take(shown);
            manifests.extend(reviews.map(|(name, review)| manifest(name, review)));
        }
        let format = self.output.format;
        let text = match &manifests[..] {
            [only] if !self.targets.has_selector() => format.render(only, String::new)?,
            items => format.render(&List::of(items), String::new)?,
        };
        Ok(io::stdout().write_all(text.as_bytes())?)
    }
}

/// It has no authorship, which the cluster fills in for whoever applies it.
fn manifest(name: &str, review: &Review) -> RocmReview {
    let unsigned = Review {
        authorship: Authorship::default(),
        ..review.clone()
    };
    review::resource(name, &unsigned)
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct List<'a> {
    api_version: &'static str,
    kind: &'static str,
    items: &'a [RocmReview],
}

impl<'a> List<'a> {
    fn of(items: &'a [RocmReview]) -> Self {
        Self {
            api_version: "v1",
            kind: "List",
            items,
        }
    }
}
