//! `reinsman stdio`: one agent, driven over the standard streams by the Python and TypeScript packages.
//!
//! Each line is a JSON object. The first is [`Settings`], and each later one a [`Request`]. A request with an `id` gets
//! one line with that `id` and a `result` or an `error`. Before that, a turn sends lines with an `event`, and lines with
//! a `question`, which a `reply` answers. An `error` with no `id` is the last line of all. The packages carry the binary
//! that they were made with, so none of this is a promise.

mod input;
mod output;

use std::{collections::HashMap, path::Path, process::ExitCode};

use anyhow::Result;
use futures::{FutureExt, StreamExt, future::BoxFuture, stream::BoxStream};
use reinsman::{
    Agent, Answer, Approval, Config, Error, Event, Tool, Turn,
    internal::{check_sandbox, protecting},
};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use self::input::{Function, Input, Method, Request, Settings};
use crate::terminal::{self, print_json};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The model, unless the settings or a stored session name one.
    #[arg(long, env = "REINSMAN_MODEL")]
    model: Option<String>,
}

pub(crate) async fn run(args: Args, data_dir: &Path) -> Result<ExitCode> {
    let mut input = Input::start();
    let Some(settings) = input.next().await else { return Ok(ExitCode::SUCCESS) };
    let (caller, calls) = mpsc::unbounded_channel();
    let served = async {
        let settings = input::parse::<Settings>(&settings)?;
        let can_approve = settings.can_approve;
        let agent = open(args, settings, data_dir, caller).await?;
        let mut driver = Driver { agent, input, calls, can_approve, questions: HashMap::new(), asked: 0 };
        let served = driver.serve().await;
        driver.agent.close().await;
        served
    };
    let Err(error) = served.await else { return Ok(ExitCode::SUCCESS) };
    print_json(&json!({ "error": output::error(&error.downcast()?) }))?;
    Ok(ExitCode::FAILURE)
}

async fn open(args: Args, settings: Settings, data_dir: &Path, caller: Caller) -> reinsman::Result<Agent> {
    let Settings { model, system, config, directory, session, tools, .. } = settings;
    let document = |keys: Value| Config::from_json(&keys.to_string());
    let mut builder = Agent::builder().data_dir(data_dir);
    builder = match config {
        Value::Null => builder,
        Value::String(path) => protecting(builder.config(Config::load(&path)?), path.into()),
        keys => builder.config(document(keys)?),
    };
    if let Some(model) = args.model {
        builder = builder.defaults(document(json!({ "model": model }))?);
    }
    builder = model.into_iter().fold(builder, |builder, it| builder.model(it));
    builder = system.into_iter().fold(builder, |builder, it| builder.system(it));
    builder = directory.into_iter().fold(builder, |builder, it| builder.directory(it));
    builder = session.into_iter().fold(builder, |builder, it| builder.session(it));
    for function in tools {
        builder = builder.tool(tool(function, caller.clone())?);
    }
    let agent = builder.build().await?;
    check_sandbox(&agent, false).await?;
    Ok(agent)
}

/// Takes a call of one of the program's functions to the turn under way, with the way back for its output.
type Caller = mpsc::UnboundedSender<(Value, Output)>;
type Output = oneshot::Sender<Result<String, String>>;

fn tool(function: Function, caller: Caller) -> reinsman::Result<Tool> {
    let Function { name, description, schema, needs_approval } = function;
    let tool = Tool::with_schema(name.clone(), description, schema, move |input| {
        let (output, returned) = oneshot::channel();
        caller.send((json!({ "tool": name, "input": input }), output)).ok();
        returned
            .map(|returned| returned.unwrap_or_else(|_| Err("harness: the program gave no output.".into())))
    })?;
    Ok(if needs_approval { tool.needs_approval() } else { tool })
}

/// What waits for a `reply`.
enum Question {
    Function(Output),
    Approval(Approval),
}

enum Step {
    Event(Event),
    End(reinsman::Result<Value>),
}

struct Driver {
    agent: Agent,
    input: Input,
    calls: mpsc::UnboundedReceiver<(Value, Output)>,
    can_approve: bool,
    questions: HashMap<u64, Question>,
    asked: u64,
}

impl Driver {
    async fn serve(&mut self) -> Result<()> {
        while let Some(line) = self.input.next().await {
            let Some(request) = read(&line)? else { continue };
            let result = match request.method {
                Method::Close => break,
                // Their turn is over.
                Method::Cancel | Method::Reply => continue,
                Method::Run | Method::Resume => match self.start(&request) {
                    Ok(steps) => match self.follow(&request, steps).await? {
                        Some(result) => result,
                        None => break,
                    },
                    Err(error) => Err(error),
                },
                Method::Undo => self.agent.undo(request.undo()).await.map(output::rewound),
                Method::Redo => self.agent.redo(request.undo()).await.map(output::rewound),
                Method::SessionId | Method::Steer => self.at_any_time(&request).await,
            };
            respond(request.id, result)?;
        }
        Ok(())
    }

    async fn at_any_time(&self, request: &Request) -> reinsman::Result<Value> {
        match request.method {
            Method::SessionId => Ok(self.agent.session_id().into()),
            Method::Steer => Ok(self.agent.steer(request.prompt()?).await?.into()),
            // Waiting would never end if the caller is the one who has to answer the turn's questions.
            _ => Err(Error::Session("a turn is under way; wait for its end, or cancel it".into())),
        }
    }

    fn start(&self, request: &Request) -> reinsman::Result<BoxStream<'static, Step>> {
        let agent = &self.agent;
        let untyped = |answer: Answer| (Value::Null, answer);
        Ok(match (request.method, request.schema.clone()) {
            (Method::Resume, None) => steps(agent.resume(), untyped),
            (Method::Resume, Some(schema)) => steps(agent.resume_with_schema(schema), |it| it),
            (_, None) => steps(agent.run(request.prompt()?), untyped),
            (_, Some(schema)) => steps(agent.run_with_schema(request.prompt()?, schema), |it| it),
        })
    }

    /// The turn's result, or `None` if the agent is to be closed.
    async fn follow(
        &mut self,
        turn: &Request,
        mut steps: BoxStream<'static, Step>,
    ) -> Result<Option<reinsman::Result<Value>>> {
        let mut is_cancelled = false;
        let result = loop {
            tokio::select! {
                biased;
                // What follows a cancel waits for the turn's end, and so may be another turn.
                line = self.input.next(), if !is_cancelled => {
                    // Nothing is interrupted or denied: the session is left as a crash would leave it.
                    let Some(line) = line else { std::process::exit(1) };
                    let Some(request) = read(&line)? else { continue };
                    match request.method {
                        Method::Close => return Ok(None),
                        Method::Cancel if request.to == turn.id => {
                            self.agent.cancel();
                            is_cancelled = true;
                        }
                        Method::Cancel => {}
                        Method::Reply => self.reply(request),
                        _ => respond(request.id, self.at_any_time(&request).await)?,
                    }
                }
                Some(step) = steps.next() => match step {
                    Step::Event(event) => self.tell(turn, event)?,
                    Step::End(result) => break result,
                },
                Some((call, output)) = self.calls.recv() => {
                    if !output.is_closed() {
                        self.ask(turn, "function", call, Question::Function(output))?;
                    }
                }
            }
        };
        self.questions.clear();
        Ok(Some(result.map(|mut answer| {
            answer["session_id"] = self.agent.session_id().into();
            answer
        })))
    }

    fn tell(&mut self, turn: &Request, event: Event) -> Result<()> {
        match event {
            Event::Approval(approval) if self.can_approve => {
                let subject = output::subject(approval.subject());
                self.ask(turn, "approval", subject, Question::Approval(approval))?;
            }
            Event::Warning(warning) if !turn.wants_events => terminal::note(format!("reinsman: {warning}")),
            event
                if turn.wants_events
                    && let Some(event) = output::event(&event) =>
            {
                print_json(&json!({ "id": turn.id, "event": event }))?;
            }
            _ => {}
        }
        Ok(())
    }

    fn ask(&mut self, turn: &Request, kind: &str, about: Value, question: Question) -> Result<()> {
        self.asked += 1;
        self.questions.insert(self.asked, question);
        Ok(print_json(&json!({ "id": turn.id, "question": self.asked, kind: about }))?)
    }

    fn reply(&mut self, Request { to, text, is_ok, .. }: Request) {
        match self.questions.remove(&to) {
            Some(Question::Function(output)) => _ = output.send(if is_ok { Ok(text) } else { Err(text) }),
            Some(Question::Approval(approval)) if is_ok => approval.allow(),
            Some(Question::Approval(approval)) => approval.deny(text),
            None => {}
        }
    }
}

/// A turn's events, and then its end.
fn steps<T: Send + 'static>(turn: Turn<T>, split: fn(T) -> (Value, Answer)) -> BoxStream<'static, Step> {
    let next = move |turn: Option<Turn<T>>| -> BoxFuture<'static, _> {
        Box::pin(async move {
            let mut turn = turn?;
            Some(match turn.event().await {
                Some(event) => (Step::Event(event), Some(turn)),
                None => (Step::End(turn.await.map(split).map(output::answer)), None),
            })
        })
    };
    futures::stream::unfold(Some(turn), next).boxed()
}

/// A request with a value of the wrong kind fails alone.
fn read(line: &[u8]) -> Result<Option<Request>> {
    let error = match input::parse(line) {
        Ok(request) => return Ok(Some(request)),
        Err(error) => error,
    };
    match input::parse::<Value>(line).ok().and_then(|request| request["id"].as_u64()) {
        Some(id) => respond(id, Err(error)).map(|()| None),
        None => Err(error.into()),
    }
}

fn respond(id: u64, result: reinsman::Result<Value>) -> Result<()> {
    Ok(print_json(&match result {
        Ok(result) => json!({ "id": id, "result": result }),
        Err(error) => json!({ "id": id, "error": output::error(&error) }),
    })?)
}
