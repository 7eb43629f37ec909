//! The kubelet's two calls on a plugin's registration socket.
//!
//! It gives the socket's path as their `:authority`, for which h2, and so tonic, resets the stream. So this speaks just
//! enough HTTP/2 to answer, and reads no header. The message tells the calls apart: only that of `GetInfo` is empty.

use std::io;

use prost::Message;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::UnixStream,
};

use crate::wire::plugin_registration::{PluginInfo, RegistrationStatus};

const PREFACE_BYTES: usize = 24;
/// Of a frame, as HTTP/2 has it by default, and of a message.
const MAX_BYTES: usize = 16_384;
/// A flag for compression, and a length.
const MESSAGE_PREFIX_BYTES: usize = 5;

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const SETTINGS: u8 = 4;
const PING: u8 = 6;
const ACK: u8 = 1;
const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;

/// `:status: 200` and the content type, and then success, in HPACK.
const RESPONSE_HEADERS: &[u8] = b"\x88\x0f\x10\x10application/grpc";
const TRAILERS: &[u8] = b"\x00\x0bgrpc-status\x010";

/// Answers calls, which come one after another, until the kubelet hangs up.
pub async fn answer(
    mut connection: UnixStream,
    info: &PluginInfo,
    notified: impl Fn(RegistrationStatus),
) -> io::Result<()> {
    connection.read_exact(&mut [0; PREFACE_BYTES]).await?;
    connection.write_all(&frame(SETTINGS, 0, 0, &[])).await?;
    let mut request = Vec::new();
    loop {
        let [high, middle, low, kind] = connection.read_u32().await?.to_be_bytes();
        let (flags, stream) = (connection.read_u8().await?, connection.read_u32().await?);
        let length = u32::from_be_bytes([0, high, middle, low]) as usize;
        if request.len() + length > MAX_BYTES {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let mut payload = vec![0; length];
        connection.read_exact(&mut payload).await?;
        let reply = match kind {
            SETTINGS if flags & ACK == 0 => frame(SETTINGS, ACK, 0, &[]),
            PING if flags & ACK == 0 => frame(PING, ACK, 0, &payload),
            DATA => {
                request.append(&mut payload);
                if flags & END_STREAM == 0 {
                    continue;
                }
                let whole = std::mem::take(&mut request);
                let message = whole.get(MESSAGE_PREFIX_BYTES..).unwrap_or_default();
                if message.is_empty() {
                    response(stream, &info.encode_to_vec())
                } else {
                    notified(RegistrationStatus::decode(message).map_err(io::Error::other)?);
                    response(stream, &[])
                }
            }
            _ => continue,
        };
        connection.write_all(&reply).await?;
    }
}

fn response(stream: u32, message: &[u8]) -> Vec<u8> {
    let data = [&[0], &length_of(message)[..], message].concat();
    [
        frame(HEADERS, END_HEADERS, stream, RESPONSE_HEADERS),
        frame(DATA, 0, stream, &data),
        frame(HEADERS, END_HEADERS | END_STREAM, stream, TRAILERS),
    ]
    .concat()
}

fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    let length = &length_of(payload)[1..];
    [length, &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

fn length_of(bytes: &[u8]) -> [u8; 4] {
    u32::try_from(bytes.len()).unwrap_or(u32::MAX).to_be_bytes()
}
