//! Just enough HTTP/2 to answer one Register call.
//!
//! Go plugins send the socket's path as `:authority`. The kubelet accepts that and Rust's h2 resets the stream, so the
//! request's headers are never decoded here. The socket has only this one method.

use std::io;

use prost::Message;
use rocm_device_plugin::wire::device_plugin::RegisterRequest;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::UnixStream,
};
use tonic::Code;

const PREFACE_BYTES: usize = 24;
const DATA: u8 = 0;
const HEADERS: u8 = 1;
const SETTINGS: u8 = 4;
const END_STREAM: u8 = 1;
const ACK: u8 = 1;
const END_HEADERS: u8 = 4;
/// gRPC's prefix for a message of no bytes.
const EMPTY_MESSAGE: [u8; 5] = [0; 5];

pub struct Call {
    connection: UnixStream,
    stream: u32,
}

impl Call {
    pub async fn receive(connection: UnixStream) -> io::Result<(Self, RegisterRequest)> {
        let mut call = Self {
            connection,
            stream: 0,
        };
        call.connection.read_exact(&mut [0; PREFACE_BYTES]).await?;
        call.send(SETTINGS, 0, &[]).await?;
        let mut body = Vec::new();
        loop {
            let [high, middle, low, kind] = call.connection.read_u32().await?.to_be_bytes();
            let (flags, stream) = (
                call.connection.read_u8().await?,
                call.connection.read_u32().await?,
            );
            let mut payload = vec![0; u32::from_be_bytes([0, high, middle, low]) as usize];
            call.connection.read_exact(&mut payload).await?;
            match kind {
                SETTINGS if flags & ACK == 0 => call.send(SETTINGS, ACK, &[]).await?,
                DATA => body.extend(payload),
                _ => {}
            }
            if kind == DATA && flags & END_STREAM != 0 {
                call.stream = stream;
                return Ok((
                    call,
                    RegisterRequest::decode(body.get(EMPTY_MESSAGE.len()..).unwrap_or_default())?,
                ));
            }
        }
    }

    /// Answers, and waits for the plugin to hang up.
    pub async fn answer(mut self, code: Code) -> io::Result<()> {
        let headers = [
            field(":status", "200"),
            field("content-type", "application/grpc"),
        ]
        .concat();
        self.send(HEADERS, END_HEADERS, &headers).await?;
        self.send(DATA, 0, &EMPTY_MESSAGE).await?;
        self.send(
            HEADERS,
            END_HEADERS | END_STREAM,
            &field("grpc-status", &i32::from(code).to_string()),
        )
        .await?;
        tokio::io::copy(&mut self.connection, &mut tokio::io::sink())
            .await
            .map(drop)
    }

    async fn send(&mut self, kind: u8, flags: u8, payload: &[u8]) -> io::Result<()> {
        let head = [0, 0, length(payload), kind, flags];
        self.connection
            .write_all(&[&head[..], &self.stream.to_be_bytes(), payload].concat())
            .await
    }
}

/// A header in HPACK's plainest form.
fn field(name: &str, value: &str) -> Vec<u8> {
    let (name, value) = (name.as_bytes(), value.as_bytes());
    [&[0, length(name)], name, &[length(value)], value].concat()
}

fn length(bytes: &[u8]) -> u8 {
    bytes.len().try_into().expect("all that is sent is short")
}
