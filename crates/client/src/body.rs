//! Reading an answer piece by piece, so that a long list or a watch is never held whole.

use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use evenkeel_model::{Encoding, Refusal};
use http_body_util::BodyExt;

use crate::Reply;
use crate::connection::root_cause;
use crate::transport::TIMEOUT;

/// Far above the 1.5 MiB that etcd stores, in any encoding.
const MAX_OBJECT_BYTES: usize = 64 << 20;

pub(crate) struct Body {
    stream: kube::client::Body,
    buffer: BytesMut,
    pub encoding: Encoding,
    pub silence_limit: Duration,
    /// How many bytes have been taken.
    pub position: usize,
    pub warnings: Vec<String>,
}

impl Body {
    pub fn new(stream: kube::client::Body, encoding: Encoding) -> Self {
        Self {
            stream,
            buffer: BytesMut::new(),
            encoding,
            silence_limit: TIMEOUT,
            position: 0,
            warnings: Vec::new(),
        }
    }

    /// False at the end.
    async fn fill(&mut self) -> Result<bool, Refusal> {
        if self.buffer.is_empty() {
            // A watch that once carried a burst should not keep its room.
            self.buffer = BytesMut::new();
        }
        let frame = tokio::time::timeout(self.silence_limit, self.stream.frame()).await;
        match frame.map_err(|_| Refusal::new(0, "Silence", "the API server fell silent"))? {
            None => Ok(false),
            Some(Err(error)) => {
                Err(Refusal::unanswered(format!("the answer broke off: {}", root_cause(&error))))
            }
            Some(Ok(frame)) => {
                self.buffer.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
                Ok(true)
            }
        }
    }

    pub async fn is_finished(&mut self) -> Result<bool, Refusal> {
        while self.buffer.is_empty() {
            if !self.fill().await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn fill_towards(&mut self, wanted: usize) -> Result<(), Refusal> {
        if wanted > MAX_OBJECT_BYTES {
            return Err(Refusal::unanswered("the server sent an object of more than 64 MiB"));
        }
        if self.fill().await? { Ok(()) } else { Err(Refusal::unanswered("the answer broke off")) }
    }

    pub async fn take(&mut self, length: usize) -> Result<Bytes, Refusal> {
        while self.buffer.len() < length {
            self.fill_towards(length).await?;
        }
        self.position += length;
        Ok(self.buffer.split_to(length).freeze())
    }

    pub async fn line(&mut self) -> Result<Bytes, Refusal> {
        let mut searched = 0;
        loop {
            if let Some(offset) = memchr::memchr(b'\n', &self.buffer[searched..]) {
                return self.take(searched + offset + 1).await;
            }
            searched = self.buffer.len();
            self.fill_towards(searched).await?;
        }
    }

    pub async fn varint(&mut self) -> Result<usize, Refusal> {
        let mut value = 0;
        for shift in (0..63).step_by(7) {
            let byte = self.take(1).await?.get_u8();
            value |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(Refusal::unanswered("the answer is not protobuf"))
    }

    /// Reading to the end also lets the connection be used again.
    pub async fn into_reply(mut self) -> Result<Reply, Refusal> {
        while self.fill().await? {}
        Ok(Reply { encoding: self.encoding, bytes: self.buffer.freeze(), warnings: self.warnings })
    }
}
