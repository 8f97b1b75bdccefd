//! The frames that a peer sends, while this side reads and writes its streams.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll, Waker},
};

use libfuzzer_sys::arbitrary::Result;
use reinsman_hand::{
    Stream, Streams,
    frame::{self, Header, Kind, MAX_MESSAGE, MAX_PIECE},
};

use crate::{Input, few};

const WINDOW: usize = 4 * MAX_PIECE;

/// What an honest account of one stream says.
#[derive(Default)]
struct Account {
    unread: VecDeque<u8>,
    uncredited: usize,
    has_ended_well: bool,
}

pub(crate) fn frames(input: &mut Input<'_>) -> Result<()> {
    let sent = Arc::new(AtomicUsize::new(0));
    let counted = sent.clone();
    let streams = Streams::new(move |bytes| {
        let header =
            Header::parse(*bytes.first_chunk().unwrap()).expect("we send a frame that we would refuse");
        assert_eq!(header.length, bytes.len() - Header::SIZE);
        counted.fetch_add(if header.kind == Kind::Data { header.length } else { 0 }, Relaxed);
    });
    let mut open = [0, 1].map(|id| (streams.open(id).unwrap(), Account::default()));
    while !input.is_empty() {
        let (stream, account) = &mut open[input.choose_index(2)?];
        let size = usize::from(input.arbitrary::<u8>()?).pow(2) * 2;
        match input.int_in_range(0..=3)? {
            0 => read(stream, account, size + 1),
            1 => {
                if let Poll::Ready(Ok(count)) =
                    stream.poll_write(&mut Context::from_waker(Waker::noop()), &vec![0; size])
                {
                    assert_eq!(sent.swap(0, Relaxed), count);
                    account.uncredited += count;
                    assert!(account.uncredited <= WINDOW, "more is sent than the peer has room for");
                }
            }
            _ => {
                let Some((header, payload)) = next_frame(input, stream.id(), size)? else { break };
                if streams.receive(header, &payload).is_err() {
                    break;
                } else if let Some((_, account)) = open.get_mut(header.stream as usize) {
                    account.take(header.kind, &payload);
                }
            }
        }
    }
    Ok(())
}

/// `None` if its header is refused.
fn next_frame(input: &mut Input<'_>, stream: u32, size: usize) -> Result<Option<(Header, Vec<u8>)>> {
    let bytes = match input.int_in_range(0..=3)? {
        0 => input.bytes(Header::SIZE)?.to_vec(),
        1 => frame::encode(Kind::Data, stream, &vec![input.arbitrary()?; size]),
        _ => {
            let kind = *input.choose(&[Kind::Message, Kind::Data, Kind::Credit, Kind::End, Kind::Close])?;
            frame::encode(kind, stream, few(input, 255)?)
        }
    };
    let (header, payload) = bytes.split_first_chunk().unwrap();
    let Ok(header) = Header::parse(*header) else { return Ok(None) };
    assert!(header.length <= if header.kind == Kind::Message { MAX_MESSAGE } else { MAX_PIECE });
    let payload = if payload.is_empty() { input.bytes(header.length)? } else { payload };
    Ok(Some((header, payload.to_vec())))
}

fn read(stream: &Stream, account: &mut Account, size: usize) {
    let mut buffer = vec![0; size];
    match stream.poll_read(&mut Context::from_waker(Waker::noop()), &mut buffer) {
        Poll::Ready(Ok(count @ 1..)) => {
            assert!(
                Vec::from_iter(account.unread.drain(..count)) == buffer[..count],
                "the bytes have changed"
            )
        }
        Poll::Ready(Ok(0)) => {
            assert!(account.unread.is_empty() && account.has_ended_well, "a cut passes for the end")
        }
        _ => assert!(account.unread.is_empty(), "bytes are lost"),
    }
}

impl Account {
    fn take(&mut self, kind: Kind, payload: &[u8]) {
        match kind {
            Kind::Data => self.unread.extend(payload),
            Kind::Credit => self.uncredited -= u32::from_be_bytes(payload.try_into().unwrap()) as usize,
            Kind::End => self.has_ended_well = payload.is_empty(),
            Kind::Close | Kind::Message => {}
        }
        assert!(self.unread.len() <= WINDOW, "a peer can fill our memory");
    }
}
