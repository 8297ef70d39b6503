//! gRPC calls in plain HTTP/2, as catalog servers take them.

use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use evenkeel_model::Refusal;
use h2::client::SendRequest;
use prost::Message;
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use crate::{MAX_CATALOG_BYTES, invalid};

const SILENCE: Duration = Duration::from_secs(30);
const MAX_MESSAGE_BYTES: usize = 32 << 20;
const WINDOW_BYTES: u32 = 1 << 20;
/// A flag for compression, and a length.
const PREFIX_BYTES: usize = 5;

pub struct Channel {
    address: String,
    sender: SendRequest<Bytes>,
    received_bytes: u64,
    _connection: JoinSet<Result<(), h2::Error>>,
}

async fn in_time<T, E: ToString>(work: impl Future<Output = Result<T, E>>) -> Result<T, Refusal> {
    match tokio::time::timeout(SILENCE, work).await {
        Ok(result) => result.map_err(|error| Refusal::unanswered(error.to_string())),
        Err(_) => Err(Refusal::unanswered(format!("no answer in {} s", SILENCE.as_secs()))),
    }
}

impl Channel {
    pub async fn open(address: &str) -> Result<Self, Refusal> {
        let socket = in_time(TcpStream::connect(address)).await?;
        socket.set_nodelay(true).ok();
        let mut settings = h2::client::Builder::new();
        settings.initial_window_size(WINDOW_BYTES).initial_connection_window_size(WINDOW_BYTES);
        let (sender, connection) = in_time(settings.handshake(socket)).await?;
        let mut running = JoinSet::new();
        running.spawn(connection);
        Ok(Self { address: address.to_owned(), sender, received_bytes: 0, _connection: running })
    }

    /// Calls a method of `api.Registry`, and gives each message of its answer, still encoded.
    pub async fn call(&mut self, method: &str, request: &impl Message) -> Result<Vec<Bytes>, Refusal> {
        let head = http::Request::post(format!("http://{}/api.Registry/{method}", self.address));
        let head = head.header("content-type", "application/grpc").header("te", "trailers").body(());
        let head = head.map_err(|_| invalid("InvalidAddress", "it is not HOST:PORT"))?;
        let mut frame = vec![0];
        frame.put_u32(request.encoded_len() as u32);
        frame.extend(request.encode_to_vec());
        let response = in_time(async {
            let (response, mut body) = self.sender.clone().ready().await?.send_request(head, false)?;
            body.send_data(frame.into(), true)?;
            response.await
        });
        let (head, mut body) = response.await?.into_parts();

        let (mut buffer, mut messages) = (BytesMut::new(), Vec::new());
        while let Some(chunk) = in_time(async { body.data().await.transpose() }).await? {
            body.flow_control().release_capacity(chunk.len()).ok();
            self.received_bytes += chunk.len() as u64;
            if self.received_bytes > MAX_CATALOG_BYTES {
                return Err(evenkeel_web::too_large("the catalog", MAX_CATALOG_BYTES));
            }
            buffer.extend_from_slice(&chunk);
            while let Some(length) = buffer.get(1..PREFIX_BYTES).map(|mut it| it.get_u32() as usize) {
                if length > MAX_MESSAGE_BYTES {
                    return Err(evenkeel_web::too_large("a message", MAX_MESSAGE_BYTES as u64));
                } else if buffer.len() < PREFIX_BYTES + length {
                    break;
                }
                buffer.advance(PREFIX_BYTES);
                messages.push(buffer.split_to(length).freeze());
            }
        }
        // An answer without messages may carry its status in the head.
        let ending = in_time(body.trailers()).await?.unwrap_or(head.headers);
        let field = |name| ending.get(name).and_then(|it| it.to_str().ok());
        match field("grpc-status") {
            Some("0") if buffer.is_empty() => Ok(messages),
            Some("0") | None => Err(invalid("InvalidAnswer", format!("the answer to {method} is not gRPC"))),
            Some(code) => {
                let why = field("grpc-message").unwrap_or_default();
                Err(Refusal::new(
                    500,
                    "CallFailed",
                    format!("{method} failed with status {code}: {why:.200}"),
                ))
            }
        }
    }
}
