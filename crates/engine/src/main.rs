//! Runs one script in QuickJS. For each line of JSON that it reads, it runs the script until that must wait, and
//! writes a line that says what the script did. `prelude.js` has the meaning of the lines.
//!
//! It is a process of its own, so a script that breaks the interpreter has only this process, which can do nothing but
//! compute and use its two pipes. Its arguments are the seconds of processor time and the MiB that a script may use,
//! and the status with which to end if the script has left no memory to report with.

mod confine;

use std::{
    env,
    error::Error,
    io::{self, Write},
    process,
};

use rquickjs::{
    Context, Ctx, Function, Object, Persistent, Runtime,
    context::intrinsic::{Date, Eval, Json, MapSet, Promise, Proxy, RegExp, RegExpCompiler, TypedArrays},
};

/// All of the language but `performance` and weak references, which would make two runs differ.
type Language = (Date, Eval, RegExpCompiler, RegExp, Json, Proxy, MapSet, TypedArrays, Promise);

const STACK_BYTES: usize = 2 << 20;

fn main() -> Result<(), Box<dyn Error>> {
    let numbers = env::args().skip(1).map(|number| number.parse()).collect::<Result<Vec<u64>, _>>()?;
    let [seconds, mebibytes, out_of_memory] = numbers[..] else {
        return Err("give the seconds, the MiB and a status".into());
    };
    let runtime = Runtime::new()?;
    runtime.set_memory_limit(usize::try_from(mebibytes << 20)?);
    runtime.set_max_stack_size(STACK_BYTES);
    let context = Context::custom::<Language>(&runtime)?;
    let (prelude, track) = context.with(|js| {
        let prelude: Object<'_> = js.eval(include_str!("prelude.js"))?;
        let track: Function<'_> = prelude.get("track")?;
        rquickjs::Result::Ok((Persistent::save(&js, prelude), Persistent::save(&js, track)))
    })?;
    runtime.set_host_promise_rejection_tracker(Some(Box::new(move |js, promise, reason, is_handled| {
        let tracked = track.clone().restore(&js).and_then(|track| track.call((promise, reason, is_handled)));
        tracked.unwrap_or_else(|_| drop(js.catch()))
    })));
    confine::this_process(seconds, mebibytes)?;
    for line in io::stdin().lines() {
        let line = line?;
        let report = context.with(|js| step(&js, &prelude.clone().restore(&js)?, line));
        let Ok(report) = report else { process::exit(out_of_memory.try_into()?) };
        writeln!(io::stdout(), "{report}")?;
    }
    // There is no use in freeing the script's objects one by one.
    process::exit(0)
}

fn step<'js>(js: &Ctx<'js>, prelude: &Object<'js>, line: String) -> rquickjs::Result<String> {
    prelude.get::<_, Function<'js>>("receive")?.call::<_, ()>((line,))?;
    while let Err(error) = js.drain_jobs() {
        prelude.get::<_, Function<'js>>("fail")?.call::<_, ()>((error.into_value(js)?,))?;
    }
    prelude.get::<_, Function<'js>>("report")?.call(())
}
