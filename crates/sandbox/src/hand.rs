//! What a brain can ask of a sandbox.

use std::{io, path::Path, sync::Arc, time::Duration};

use reinsman_hand::{Call, CallOptions, Command, FileInfo, Listing, Script, ToHand, frame};
use reinsman_protocol::{
    Block, Builtin, EventId, HandId, HookEvent, HookExit, HookOutput, HookRun, Object, Source, ThreadId,
    ToolOutput,
};
use tokio::io::AsyncReadExt;

use crate::{
    Error, Mount, Output, Pipe, Process,
    link::{Hold, Link},
    mirror::{self, Job},
};

/// How long an interrupt waits for a command's output.
const INTERRUPT_TIME: Duration = Duration::from_secs(2);

/// A live sandbox. It is not released as idle while a clone of this, or anything made from one, exists.
#[derive(Clone)]
pub struct Hand {
    hold: Hold,
    new: bool,
}

/// The sandbox died, or passed to another brain, before it answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("sandbox: it was lost before the call ended")]
pub struct Lost {
    /// False only if the call certainly never left this process.
    pub sent: bool,
}

impl Hand {
    pub(crate) fn hold(link: Arc<Link>, token: u64) -> Result<Self, Error> {
        link.fence(token)?;
        Ok(Self { new: link.is_unused(), hold: Hold::new(link) })
    }

    pub fn id(&self) -> HandId {
        self.hold.link.id
    }

    /// Whether this sandbox was newly provisioned, and had been sent no call when this handle was opened.
    /// If the session had a sandbox before, its shells and processes are gone.
    pub fn is_new(&self) -> bool {
        self.new
    }

    /// Runs a tool. The hand runs an id once: sending it again waits for, or returns, the same result.
    /// Dropping the future does not stop the call; [`Self::release`] does.
    pub async fn execute(
        &self,
        call: EventId,
        thread: ThreadId,
        tool: Builtin,
        input: &Object,
    ) -> Result<ToolOutput, Lost> {
        self.execute_with(call, thread, tool, input, CallOptions::default()).await
    }

    pub async fn execute_with(
        &self,
        call: EventId,
        thread: ThreadId,
        tool: Builtin,
        input: &Object,
        options: CallOptions,
    ) -> Result<ToolOutput, Lost> {
        let id = call.bits();
        let link = &self.hold.link;
        let call = Call { id, thread: thread.bits(), tool, input: input.clone(), options };
        let mut output = match frame::message(&ToHand::Call(call)) {
            Ok(frame) => tool_output(link.call(id, frame).await?),
            Err(error) => return Ok(ToolOutput::error(format!("sandbox: {error}"))),
        };
        // No result is logged while its files could still be lost with the sandbox.
        if tool.changes_files()
            && let Err(error) = self.pull_work().await
        {
            if !link.is_connected() {
                return Err(Lost { sent: true });
            }
            output
                .content
                .push(Block::text(format!("[sandbox: changes will be lost when it ends. {error}]")));
        }
        Ok(output)
    }

    /// Runs a hook's command. As with [`Self::execute`], the hand runs an id once.
    pub async fn run_hook(&self, id: EventId, thread: ThreadId, run: &HookRun) -> Result<HookOutput, Lost> {
        let link = &self.hold.link;
        let script = Script {
            id: id.bits(),
            thread: thread.bits(),
            command: run.hook.command.clone(),
            input: format!("{}\n", serde_json::json!(run.input)),
            timeout_seconds: run.hook.timeout_seconds(),
            may_set_variables: run.hook.event == HookEvent::SessionStart,
        };
        let frame = match frame::message(&ToHand::Script(script)) {
            Ok(frame) => frame,
            Err(error) => return Ok(HookOutput::lost(format!("sandbox: {error}"))),
        };
        let output = match link.call(id.bits(), frame).await? {
            reinsman_hand::Output::Ended { status, stdout, stderr } => {
                HookOutput { exit: status.map_or(HookExit::TimedOut, HookExit::Status), stdout, stderr }
            }
            reinsman_hand::Output::Error(why) => HookOutput::lost(why),
            _ => HookOutput::lost("sandbox: the answer is not that of a hook"),
        };
        match self.pull_work().await {
            Err(_) if !link.is_connected() => return Err(Lost { sent: true }),
            Err(error) => tracing::warn!("what a hook changed was not copied from its sandbox: {error}"),
            Ok(()) => {}
        }
        Ok(output)
    }

    /// Stops a call, or keeps it from starting, and gives what it has printed, if anything.
    pub async fn interrupt(&self, call: EventId) -> Option<String> {
        let frame = frame::message(&ToHand::Interrupt(call.bits())).ok()?;
        match tokio::time::timeout(INTERRUPT_TIME, self.hold.link.call(call.bits(), frame))
            .await
            .ok()?
            .ok()?
        {
            reinsman_hand::Output::Text(text) | reinsman_hand::Output::Error(text) => {
                Some(text).filter(|text| !text.trim().is_empty())
            }
            _ => None,
        }
    }

    /// The end of what a command that still runs has printed, if anything.
    pub async fn latest_output(&self, call: EventId) -> Option<String> {
        let [reply] = Pipe::request(&self.hold, |[reply]| ToHand::LatestOutput { call: call.bits(), reply });
        let mut bytes = Vec::new();
        reply.take(reinsman_hand::MAX_LATEST_OUTPUT as u64).read_to_end(&mut bytes).await.ok()?;
        (!bytes.is_empty()).then(|| String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Where the workspace and the outputs are copies, makes those of this machine equal to the sandbox's.
    pub async fn pull_work(&self) -> io::Result<()> {
        mirror::run(&self.hold.link, Job::PullWork).await
    }

    /// Where a mount is a copy, makes its host side equal to what the sandbox has.
    pub async fn pull(&self, mount: Mount) -> io::Result<()> {
        mirror::run(&self.hold.link, Job::Pull(mount)).await
    }

    /// Where a mount is a copy, gives the sandbox what has changed on its host side since [`Self::pull`].
    pub async fn push(&self, mount: Mount) -> io::Result<()> {
        mirror::run(&self.hold.link, Job::Push(mount)).await
    }

    /// Says that the call's fate is logged: the hand stops it if it still runs, and forgets its result.
    pub fn release(&self, call: EventId) {
        self.hold.link.release(|id| id == call.bits(), &ToHand::Release(call.bits()));
    }

    /// Releases every call but these.
    pub fn retain(&self, calls: &[EventId]) {
        self.hold.link.retain(calls.iter().map(|call| call.bits()).collect());
    }

    /// Ends the shell and the processes of a thread that is over.
    pub fn close_shell(&self, thread: ThreadId) {
        let _ = self.hold.link.send(&ToHand::CloseShell(thread.bits()));
    }

    /// Starts a program. If it cannot start, [`Process::wait`] says why.
    pub fn spawn(&self, command: Command) -> Process {
        Process::new(Pipe::request(&self.hold, |[stdin, stdout, stderr, status]| ToHand::Spawn {
            command,
            stdin,
            stdout,
            stderr,
            status,
        }))
    }

    /// Runs a program with no input. Past the timeout it is killed, and the error is [`io::ErrorKind::TimedOut`].
    pub async fn run(&self, command: Command, timeout: Duration) -> io::Result<Output> {
        let late = || io::Error::new(io::ErrorKind::TimedOut, format!("the command took over {timeout:?}"));
        let output =
            tokio::time::timeout(timeout, self.spawn(command).output()).await.map_err(|_| late())??;
        self.pull_work().await.and(Ok(output))
    }

    /// The regular files under a directory. No link is followed. Relative paths start at the workspace.
    pub async fn list(&self, dir: impl AsRef<Path>) -> io::Result<Listing> {
        let [reply] = Pipe::request(&self.hold, |[reply]| ToHand::List { dir: dir.as_ref().into(), reply });
        let mut json = Vec::new();
        reply.take(frame::MAX_MESSAGE as u64).read_to_end(&mut json).await?;
        let listing: Listing = serde_json::from_slice(&json)?;
        let is_below = |file: &FileInfo| file.path.split('/').all(|name| !matches!(name, "" | "." | ".."));
        if listing.files.len() > reinsman_hand::MAX_LISTED || !listing.files.iter().all(is_below) {
            return Err(frame::violation("an invalid listing"));
        }
        Ok(listing)
    }

    /// A number that differs once a job of the sandbox has ended, or any process has written anything.
    pub async fn activity(&self) -> Option<u64> {
        let [mut reply] = Pipe::request(&self.hold, |[reply]| ToHand::Activity { reply });
        tokio::time::timeout(INTERRUPT_TIME, reply.read_u64_le()).await.ok()?.ok()
    }

    /// Fails, with the reason, if programs that know nothing of proxies reach only [`Spec::forwarded`](crate::Spec).
    pub async fn check_interception(&self) -> io::Result<()> {
        let [mut reply] = Pipe::request(&self.hold, |[reply]| ToHand::CheckInterception { reply });
        reply.read(&mut [0]).await.map(drop)
    }

    /// The bytes of a regular file. No link is followed. Any failure is an error of the read.
    pub fn read_file(&self, path: impl AsRef<Path>) -> Pipe {
        let [reply] = Pipe::request(&self.hold, |[reply]| ToHand::Read { path: path.as_ref().into(), reply });
        reply
    }
}

fn tool_output(output: reinsman_hand::Output) -> ToolOutput {
    use reinsman_hand::Output::{Ended, Error, Image, Pdf, Text};
    let block = match output {
        Text(text) if text.trim().is_empty() => Block::text("(no output)"),
        Text(text) => Block::text(text),
        Error(text) => return ToolOutput::error(text),
        Ended { .. } => return ToolOutput::error("sandbox: the answer is not that of a tool"),
        Image { media_type, base64 } => Block::Image { source: Source::Base64 { media_type, data: base64 } },
        Pdf { base64 } => {
            let source = Source::Base64 { media_type: "application/pdf".into(), data: base64 };
            Block::Document { source, title: None, context: None }
        }
    };
    ToolOutput::new(vec![block], false)
}
