//! The facts of one layer, from the cache or from its blob. They do not depend on the layers around it.

mod facts;
mod meter;
mod scan;
mod stream;

use std::io::{BufReader, Read};

use self::{
    facts::FACTS_VERSION,
    stream::{BUFFER_BYTES, Hashed},
};
pub(crate) use self::{
    facts::{Change, FileFacts, LayerFacts, Targets, too_much_to_keep},
    meter::Meter,
};
use crate::{Error, LayerCache, digest::Digest, manifest::Layer, source::Source};

const KEY_DIGITS: usize = 40;

/// `room` is the memory that the facts may take.
pub(crate) fn facts(
    source: &dyn Source,
    layer: &Layer,
    cache: &dyn LayerCache,
    meter: &Meter,
    room: usize,
) -> Result<LayerFacts, Error> {
    meter.begin_layer()?;
    let key = cache_key(source.origin(), layer);
    let stored = cache.get(&key);
    if let Some(facts) = stored.and_then(|bytes| LayerFacts::from_bytes(&bytes, room)) {
        meter.count_compressed(layer.blob.size)?;
        meter.report()?;
        return Ok(facts);
    }
    let facts = read(source, layer, meter, room)?;
    if let Some(bytes) = facts.to_bytes() {
        cache.put(&key, &bytes);
    }
    meter.report()?;
    Ok(facts)
}

/// With the origin, or else a manifest in anyone's registry could borrow the facts of a private layer.
fn cache_key(origin: &str, layer: &Layer) -> String {
    let (blob, diff_id) = (&layer.blob.digest, &layer.diff_id);
    let digest = Digest::of(format!("{FACTS_VERSION} {origin} {blob} {diff_id}").as_bytes());
    digest.hex()[..KEY_DIGITS].to_owned()
}

fn read(
    source: &dyn Source,
    layer: &Layer,
    meter: &Meter,
    room: usize,
) -> Result<LayerFacts, Error> {
    let bytes = source.layer(&layer.blob)?.take(layer.blob.size);
    let mut blob = Hashed::new(bytes, &layer.blob.digest, |count| {
        meter.count_compressed(count)
    });
    let mut tar = Hashed::new(stream::unpacked(&mut blob)?, &layer.diff_id, |count| {
        meter.count_unpacked(count)
    });
    let buffered = BufReader::with_capacity(BUFFER_BYTES, &mut tar);
    let facts = scan::scan(buffered, meter, room)?;
    tar.finish()?;
    blob.finish()?;
    Ok(facts)
}
