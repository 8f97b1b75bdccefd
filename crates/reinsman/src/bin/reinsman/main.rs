//! The `reinsman` command. It turns flags into settings and events into text, and holds no other logic.

mod acp;
mod allocator;
mod attach;
mod calls;
mod changes;
mod chat;
#[cfg(feature = "server")]
mod console;
mod container;
#[cfg(feature = "server")]
mod copy;
mod demo;
mod detach;
mod doctor;
mod eval;
mod history;
mod keyboard;
mod markdown;
mod options;
mod picker;
mod piped;
mod run;
mod screen;
#[cfg(feature = "server")]
mod serve;
mod sessions;
mod settings;
mod sprint;
mod stdio;
#[cfg(feature = "server")]
mod storage;
mod suggest;
#[cfg(feature = "server")]
mod teams;
mod terminal;
mod undo;
mod watch;
mod which_session;
#[cfg(feature = "server")]
mod worker;

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::{
    Arg, CommandFactory, FromArgMatches, Parser, Subcommand,
    error::{ContextKind, ErrorKind},
    parser::ValueSource,
};
use reinsman::{Config, Error, internal::data_dir};

const BAD_USAGE: u8 = 2;
const AT_A_LIMIT: u8 = 3;
const INTERRUPTED: u8 = 130;

/// Runs AI agents in sandboxes, with sessions that survive a crash. With no command, starts a chat.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    /// Where sessions are kept; by default ~/.local/share/reinsman.
    #[arg(long, global = true, env = "REINSMAN_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,
    #[command(flatten)]
    chat: chat::Args,
}

#[derive(Subcommand)]
enum Command {
    /// Have an agent do one task in the current directory.
    Run(Box<run::Args>),
    /// Join a session that works in the background, in another terminal or on a server.
    Attach(attach::Args),
    /// Show this directory's session in a browser, with no server and no key.
    #[cfg(feature = "server")]
    Console(console::Args),
    /// Serve an editor that speaks the Agent Client Protocol, on standard input and output.
    Acp(Box<options::Options>),
    /// Take back what an agent last did to the files in this directory, and leave your own changes.
    Undo(undo::Args),
    /// Plan a goal, then work on it in the current directory until an evaluator and your checks pass it.
    Sprint(Box<sprint::Args>),
    /// Measure an agent on a suite of tasks.
    Eval(Box<eval::Args>),
    /// Find out which parts of the harness a model needs, by running a suite without each.
    Ablate(Box<eval::ablate::Args>),
    /// Show how sprints and eval runs have gone.
    History(history::Args),
    /// Serve the Managed Agents API.
    #[cfg(feature = "server")]
    Serve(Box<serve::Args>),
    /// Run the tools of a self-hosted environment's sessions on this machine.
    #[cfg(feature = "server")]
    Worker(Box<worker::Args>),
    /// Look at, rewind, fork, export and replay stored sessions.
    #[command(subcommand)]
    Sessions(sessions::Command),
    /// Watch a recorded agent work in a real sandbox and recover from a kill. It needs no key.
    Demo(demo::Args),
    /// Make, list and revoke API keys.
    #[cfg(feature = "server")]
    Keys(teams::Args<teams::KeysCommand>),
    /// List workspaces, and set their limits.
    #[cfg(feature = "server")]
    Workspaces(teams::Args<teams::WorkspacesCommand>),
    /// Copy an installation, while it runs, to a new data directory.
    #[cfg(feature = "server")]
    Backup(copy::Backup),
    /// Move a data directory's content to PostgreSQL and shared blobs.
    #[cfg(feature = "server")]
    Migrate(copy::Migrate),
    /// Check that this machine can run agents, and say what is missing.
    Doctor(Box<doctor::Args>),
    /// Serve one agent to the Python or TypeScript package.
    #[command(hide = true)]
    Stdio(stdio::Args),
    /// Print the JSON Schema of the configuration file.
    Schema,
    /// Print the script that completes this command in a shell.
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    allocator::limit_heaps();
    let cli = parse();
    let log =
        tracing_subscriber::fmt().with_writer(|| terminal::Warnings).with_max_level(tracing::Level::WARN);
    // It would complain of a full disk or a closed pipe with `eprintln!`, which then panics.
    let log = log.log_internal_errors(false);
    match cli.command {
        #[cfg(feature = "server")]
        Some(Command::Serve(_) | Command::Worker(_)) => log.init(),
        _ => log.without_time().with_target(false).init(),
    }
    let may_detach = match &cli.command {
        None => true,
        Some(Command::Run(args)) => args.detach,
        Some(_) => false,
    };
    let split = if may_detach { detach::split() } else { Ok(()) };
    let done = split.and_then(|()| new_runtime()).map_err(Into::into).and_then(|tokio| {
        let done = tokio.block_on(execute(cli));
        // A thread that is stuck in a read must not keep the process.
        tokio.shutdown_background();
        done
    });
    done.unwrap_or_else(|error| {
        terminal::note(format!("error: {error:#}"));
        let is_bad_usage = matches!(error.downcast_ref(), Some(Error::Invalid(_)));
        if is_bad_usage { BAD_USAGE.into() } else { ExitCode::FAILURE }
    })
}

fn new_runtime() -> std::io::Result<tokio::runtime::Runtime> {
    // While all threads are busy, sockets are looked at only after this many polls. At the usual 61, a few long
    // jobs would make every other session wait.
    const POLLS: u32 = 8;
    tokio::runtime::Builder::new_multi_thread().event_interval(POLLS).enable_all().build()
}

async fn execute(cli: Cli) -> Result<ExitCode> {
    let data_dir = data_dir(cli.data_dir)?;
    match cli.command {
        None => chat::run(cli.chat, &data_dir).await,
        Some(Command::Run(args)) => run::run(*args, &data_dir).await,
        Some(Command::Attach(args)) => attach::run(args, &data_dir).await,
        #[cfg(feature = "server")]
        Some(Command::Console(args)) => console::run(args, &data_dir).await,
        Some(Command::Acp(options)) => acp::run(*options, &data_dir).await,
        Some(Command::Undo(args)) => undo::run(args, &data_dir).await,
        Some(Command::Sprint(args)) => sprint::run(*args, &data_dir).await,
        Some(Command::Eval(args)) => eval::run(*args, &data_dir).await,
        Some(Command::Ablate(args)) => eval::ablate::run(*args, &data_dir).await,
        Some(Command::History(args)) => history::run(args, &data_dir).await,
        #[cfg(feature = "server")]
        Some(Command::Serve(args)) => serve::run(*args, &data_dir).await,
        #[cfg(feature = "server")]
        Some(Command::Worker(args)) => worker::run(*args, &data_dir).await,
        Some(Command::Sessions(command)) => sessions::run(command, &data_dir).await,
        Some(Command::Demo(args)) => demo::run(args).await,
        #[cfg(feature = "server")]
        Some(Command::Keys(args)) => teams::keys(args, &data_dir).await,
        #[cfg(feature = "server")]
        Some(Command::Workspaces(args)) => teams::workspaces(args, &data_dir).await,
        #[cfg(feature = "server")]
        Some(Command::Backup(args)) => copy::backup(args, &data_dir).await,
        #[cfg(feature = "server")]
        Some(Command::Migrate(args)) => copy::migrate(args, &data_dir).await,
        Some(Command::Doctor(args)) => doctor::run(*args, &data_dir).await,
        Some(Command::Stdio(args)) => stdio::run(args, &data_dir).await,
        Some(Command::Schema) => {
            terminal::print(format!("{:#}", Config::schema()))?;
            Ok(ExitCode::SUCCESS)
        }
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "reinsman", &mut script);
            terminal::print(String::from_utf8_lossy(&script))?;
            Ok(ExitCode::SUCCESS)
        }
    }
}

/// Refuses the chat's flags before a command, where they would have no effect.
fn parse() -> Cli {
    let mut cli =
        Cli::command().arg(Arg::new("prompt").value_name("PROMPT").help("The chat's first message"));
    let parsed = cli.try_get_matches_from_mut(std::env::args_os());
    let prompt = |matches: &clap::ArgMatches| matches.get_one::<String>("prompt").cloned();
    if parsed.as_ref().map_or_else(clap::Error::use_stderr, |matches| prompt(matches).is_some()) {
        refuse_mistyped_command(parsed.as_ref().is_ok_and(|matches| matches.subcommand().is_none()));
    }
    let matches = parsed.unwrap_or_else(|error| error.exit());
    if let Some(command) = matches.subcommand_name().filter(|_| prompt(&matches).is_some()) {
        let message = format!("a prompt must come after `{command}`");
        Cli::command().error(ErrorKind::ArgumentConflict, message).exit();
    }
    let flags = cli.get_arguments().filter(|flag| !flag.is_global_set());
    let mut given = flags.filter(|flag| {
        let id = flag.get_id().as_str();
        matches.ids().any(|known| known == id) && matches.value_source(id) == Some(ValueSource::CommandLine)
    });
    if let Some(command) = matches.subcommand_name()
        && let Some(flag) = given.find_map(|flag| flag.get_long())
    {
        let message = format!("--{flag} must come after `{command}`");
        Cli::command().error(ErrorKind::ArgumentConflict, message).exit();
    }
    let mut cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    cli.chat.prompt = prompt(&matches);
    cli
}

/// One word is taken for a command if it is like one, or if there can be no chat with it as the prompt.
fn refuse_mistyped_command(is_valid_prompt: bool) {
    let Err(error) = Cli::command().try_get_matches() else { return };
    let Some(word) = error.get(ContextKind::InvalidSubcommand).map(ToString::to_string) else { return };
    // Clap's own suggestions would take `refactor` for `doctor`.
    let is_near = |command: &clap::Command| strsim::damerau_levenshtein(command.get_name(), &word) <= 1;
    let is_like_command =
        Cli::command().get_subcommands().any(is_near) && !std::env::args_os().any(|it| it == "--");
    if !word.contains(char::is_whitespace) && (is_like_command || !is_valid_prompt || !terminal::can_ask()) {
        error.exit();
    }
}
