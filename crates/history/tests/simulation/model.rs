//! A model that checks each prompt, and streams calls, nonsense or failures until the weather is calm.

use fastrand::Rng;
use reinsman_harness::Question;
use reinsman_protocol::*;
use reinsman_runtime::Previews;

use crate::{
    agent,
    database::UNSTORABLE,
    process::Process,
    scripts,
    validity::assert_valid,
    world::{Mark, World},
};

pub(crate) async fn reply(
    process: &Process,
    session: SessionId,
    prompt: &Prompt,
    (thread, request, mut previews): (ThreadId, EventId, Previews),
) -> Result<Reply, ModelError> {
    let world = &process.world;
    assert_valid(prompt);
    world.mark(Mark::Prompt);
    world.state().prompts.insert(request, prompt.clone());
    let reply = {
        let mut state = world.state();
        if state.is_calm {
            Ok(Reply::new(vec![ReplyPart::Text("done".into())]))
        } else {
            improvise(world.weather.scripts, &mut state.dice)
        }
    }?;
    for (index, part) in reply.parts.iter().enumerate() {
        if let ReplyPart::Text(text) = part {
            let (start, rest) = text.split_at(2);
            previews.show(thread, request, Delta::Text { index, text: start });
            process.step(Some(session)).await;
            rest.split_inclusive(' ')
                .for_each(|text| previews.show(thread, request, Delta::Text { index, text }));
        }
    }
    world.wait(Some(session), 0..400).await;
    Ok(reply)
}

fn improvise(has_scripts: bool, dice: &mut Rng) -> Result<Reply, ModelError> {
    use ModelErrorKind::*;
    let faults = [Overloaded, Overloaded, Rejected, Invalid, MalformedCall, TooLong { window: None }];
    let (text, calls) = match dice.u8(..40) {
        0..4 => return Err(ModelError::new(dice.choice(faults).unwrap(), "a scripted fault")),
        4 => (UNSTORABLE.into(), 0),
        // More previews at once than a follower is allowed to fall behind by.
        5 => ((0..300).map(|word| format!("word{word} ")).collect(), 1),
        6 => ("   ".into(), dice.usize(..2)),
        7..18 => (format!("done {}", dice.u16(..)), 0),
        _ => (format!("step {}", dice.u16(..)), dice.usize(1..3)),
    };
    let calls =
        (0..calls).map(|_| if has_scripts && dice.bool() { scripts::call(dice) } else { agent::call(dice) });
    let mut reply = Reply::new([ReplyPart::Text(text)].into_iter().chain(calls).collect());
    reply.finish = if dice.u8(..12) == 0 { Finish::MaxTokens } else { Finish::Complete };
    Ok(reply)
}

pub(crate) fn answer(world: &World, Question { purpose, model, .. }: Question) -> Aside {
    let answers =
        [Ok("ALLOW"), Ok("ALLOW"), Ok("ASK: sure?"), Ok("- the user likes tabs"), Err("it is down")];
    let answer = world.state().dice.choice(answers).unwrap().map(Into::into).map_err(Into::into);
    Aside { purpose, model, answer, usage: Usage::default(), cost: Cost::default() }
}
