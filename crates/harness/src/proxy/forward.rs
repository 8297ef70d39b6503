//! Passes one call to the server and back, asking the rule at each moment.

use std::io;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use http::header::{CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, HOST, RETRY_AFTER, TRANSFER_ENCODING};
use http::{Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};

use super::{Call, Fault, Moment, status};
use crate::transport::Transport;

type Body = UnsyncBoxBody<Bytes, io::Error>;
type Rule = Box<dyn Fn(&Call, Moment) -> Option<Fault> + Send + Sync>;

pub(super) struct Forwarder {
    pub as_manager: Transport,
    pub as_nobody: Transport,
    pub rule: Rule,
}

impl Forwarder {
    /// An error closes the caller's connection.
    pub async fn forward(
        self: Arc<Self>,
        request: Request<Incoming>,
        as_manager: bool,
    ) -> io::Result<Response<Body>> {
        let (mut head, body) = request.into_parts();
        let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
        let call = Call::new(head.method.as_str(), &head.uri);
        match self.fault(&call, Moment::Request).await {
            Some(Fault::Drop) => return Err(dropped()),
            Some(Fault::Fail(code)) => return failure(code),
            Some(Fault::ListAt(version)) if call.accepts_stale_list() => {
                head.uri = call.at_version(version).parse().map_err(io::Error::other)?;
            }
            _ => {}
        }
        head.headers.remove(HOST);
        let server = if as_manager { &self.as_manager } else { &self.as_nobody };
        let response =
            server.0.send(Request::from_parts(head, body.into())).await.map_err(io::Error::other)?;

        let (mut head, body) = response.into_parts();
        for header in [CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING] {
            head.headers.remove(header);
        }
        let body = if call.is_watch() && head.status.is_success() {
            let media = head.headers.get(CONTENT_TYPE).and_then(|media| media.to_str().ok());
            let protobuf = media.is_some_and(|media| media.contains("protobuf"));
            let (forwarder, call) = (self.clone(), call.clone());
            WatchRelay {
                forwarder,
                call,
                protobuf,
                source: Some(body),
                buffer: BytesMut::new(),
                broken: false,
            }
            .into_body()
        } else {
            whole(body.collect().await.map_err(io::Error::other)?.to_bytes())
        };
        match self.fault(&call, Moment::Reply(head.status.as_u16())).await {
            Some(Fault::Drop) => Err(dropped()),
            Some(Fault::Fail(code)) => failure(code),
            _ => Ok(Response::from_parts(head, body)),
        }
    }

    /// Sits out a delay, and returns any other fault.
    async fn fault(&self, call: &Call, moment: Moment) -> Option<Fault> {
        let fault = (self.rule)(call, moment);
        if let Some(Fault::Delay(delay)) = fault {
            tokio::time::sleep(delay).await;
        }
        fault
    }
}

fn dropped() -> io::Error {
    io::ErrorKind::ConnectionAborted.into()
}

fn whole(bytes: Bytes) -> Body {
    Full::new(bytes).map_err(io::Error::other).boxed_unsync()
}

fn failure(code: u16) -> io::Result<Response<Body>> {
    let mut response = Response::builder().status(code).header(CONTENT_TYPE, "application/json");
    if code == 429 {
        response = response.header(RETRY_AFTER, 1);
    }
    response.body(whole(status::failure(code).to_string().into())).map_err(io::Error::other)
}

/// Hands a watch on, one event at a time.
struct WatchRelay {
    forwarder: Arc<Forwarder>,
    call: Call,
    protobuf: bool,
    /// `None` once a fault has ended the watch.
    source: Option<kube::client::Body>,
    buffer: BytesMut,
    broken: bool,
}

impl WatchRelay {
    fn into_body(self) -> Body {
        let frames = futures::stream::unfold(self, async |mut relay| {
            Some((relay.next().await?.map(Frame::data), relay))
        });
        StreamBody::new(frames).boxed_unsync()
    }

    async fn next(&mut self) -> Option<io::Result<Bytes>> {
        if self.broken {
            // Lets the half event reach the socket.
            tokio::task::yield_now().await;
            return Some(Err(dropped()));
        }
        let event = loop {
            let source = self.source.as_mut()?;
            if let Some(event) = status::next_event(&mut self.buffer, self.protobuf) {
                break event;
            }
            match source.frame().await? {
                Ok(frame) => self.buffer.extend_from_slice(&frame.into_data().unwrap_or_default()),
                Err(_) => return Some(Err(dropped())),
            }
        };
        Some(Ok(match self.forwarder.fault(&self.call, Moment::WatchData).await {
            Some(Fault::Drop) => {
                self.broken = true;
                event.slice(..event.len() / 2)
            }
            Some(Fault::Fail(code)) => {
                self.source = None;
                status::failure_event(code, self.protobuf)
            }
            _ => event,
        }))
    }
}
