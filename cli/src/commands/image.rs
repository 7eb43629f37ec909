//! `image`: reads an image, and asks the cluster about it if there is one.

use std::{
    fs,
    io::{self, IsTerminal, Write},
    ops::ControlFlow,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use rocm_image::{
    Addresses, Job, Keyring, NoCache, Progress, Proxy, Reader, RegistrySettings, Report, Settings,
};

use crate::{
    api::ApiServer,
    connection::Connection,
    image::{
        self, Overview, Standing,
        declare::{ARCHIVE_PREFIX, Declaration},
    },
    output::{Output, one_line},
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// An image's name, or oci-archive:FILE[:NAME].
    #[arg(value_name = "REF")]
    image: String,
    /// Make the image a RocmToolchain of this name, so that it is probed and can be approved.
    #[arg(long, value_name = "NAME")]
    declare: Option<String>,
    /// A Secret in the operator's namespace with which the toolchain's image is pulled. Repeatable.
    #[arg(long, value_name = "NAME", requires = "declare")]
    pull_secret: Vec<String>,
    /// Replace the image of a toolchain that already has this name.
    #[arg(long, requires = "declare")]
    replace: bool,
    /// Only read the image, and ask no cluster.
    #[arg(long, conflicts_with = "declare")]
    no_cluster: bool,
    /// The registry's certificate authority, which is trusted beside the system's.
    #[arg(long, value_name = "FILE")]
    registry_ca: Option<PathBuf>,
    /// Call the registry without TLS.
    #[arg(long)]
    plain_http: bool,
    #[command(flatten)]
    output: Output,
}

pub async fn run(connection: &Connection, args: &Args) -> Result<String> {
    let image = args.image.trim().trim_start_matches("docker://");
    if let Some(name) = &args.declare {
        let declaration = Declaration {
            name,
            image,
            pull_secrets: &args.pull_secret,
            may_replace: args.replace,
        };
        return declare(connection, args, &declaration).await;
    }
    let report = read(args, image)?;
    let standing = if args.no_cluster || !connection.is_configured().await {
        None
    } else {
        // The reading took minutes, and is worth having without the cluster's part.
        let standing = Box::pin(standing(connection, image, &report)).await;
        standing.inspect_err(warn).ok()
    };
    let overview = Overview {
        image: image.to_owned(),
        report,
        standing,
    };
    args.output
        .format
        .render(&overview, || overview.to_string())
}

fn warn(error: &anyhow::Error) {
    let cause = one_line(&format!("{error:#}"));
    _ = writeln!(io::stderr(), "warning: the platforms are left out: {cause}");
}

async fn standing(connection: &Connection, image: &str, report: &Report) -> Result<Standing> {
    let api = ApiServer::connect(connection).await?;
    let (cluster, toolchains, images) =
        tokio::try_join!(api.cluster(), api.toolchains(), api.images())?;
    let declared = toolchains
        .iter()
        .map(|toolchain| toolchain.declared(&images));
    Ok(image::standing(&cluster, declared.collect(), image, report))
}

async fn declare(
    connection: &Connection,
    args: &Args,
    declaration: &Declaration<'_>,
) -> Result<String> {
    let (name, image) = (declaration.name, declaration.image);
    declaration.check()?;
    // A cluster that cannot be reached should show before the long reading.
    ApiServer::connect(connection)
        .await?
        .toolchain(name)
        .await?;
    let report = read(args, image)?;
    let api = ApiServer::connect(connection).await?;
    let toolchain = declaration.toolchain(&report, api.toolchain(name).await?)?;
    let done = api.save_toolchain(&toolchain).await?;
    let overview = Overview {
        image: image.to_owned(),
        report,
        standing: None,
    };
    args.output.format.render(&overview, || {
        format!(
            "{overview}\nrocmtoolchain.rocmcontract.io/{name} {done}\n\
             It is probed as GPUs become idle. Once kubectl rocm matrix shows its results:\n  \
             kubectl rocm approve node/NODE --toolchain {name} --reason TEXT\n"
        )
    })
}

fn read(args: &Args, image: &str) -> Result<Report> {
    let is_watched = io::stderr().is_terminal();
    let mut show = |progress: Progress| {
        if is_watched {
            let (done, all) = (progress.bytes >> 20, progress.total_bytes >> 20);
            let (layer, layers) = (progress.layer, progress.layers);
            _ = write!(
                io::stderr(),
                "\rreading layer {layer} of {layers}: {done} of {all} MiB"
            );
        }
        ControlFlow::Continue(())
    };
    let job = Job {
        cache: &NoCache,
        env: &[],
        progress: &mut show,
    };
    let report = if let Some(archive) = image.strip_prefix(ARCHIVE_PREFIX) {
        let (file, name) = match archive.split_once(':') {
            Some((file, name)) if !Path::new(archive).exists() => (file, Some(name)),
            _ => (archive, None),
        };
        Reader::new(Settings::default())?.read_archive(Path::new(file), name, job)
    } else {
        Reader::new(settings(args, image)?)?.read(image, &Keyring::of_user()?, job)
    };
    if is_watched {
        _ = write!(io::stderr(), "\r\x1b[K");
    }
    Ok(report?)
}

fn settings(args: &Args, image: &str) -> Result<Settings> {
    let read = |file: &PathBuf| {
        fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))
    };
    Ok(Settings {
        addresses: Addresses::Any,
        registries: vec![RegistrySettings {
            host: rocm_image::registry_of(image)?,
            plain_http: args.plain_http,
            mirrors: Vec::new(),
        }],
        extra_roots_pem: args
            .registry_ca
            .as_ref()
            .map(read)
            .transpose()?
            .unwrap_or_default(),
        proxy: Proxy::try_from_env(),
        ..Settings::default()
    })
}
