use bytes::Bytes;
use fastrand::Rng;
use reinsman_egress::Rewriter;

type Pairs = Vec<(Vec<u8>, Vec<u8>)>;

/// Two letters make overlaps and near misses common.
fn word(rng: &mut Rng, lengths: std::ops::Range<usize>) -> Vec<u8> {
    (0..rng.usize(lengths)).map(|_| rng.u8(b'a'..=b'b')).collect()
}

fn naive(pairs: &Pairs, mut text: &[u8]) -> Vec<u8> {
    let mut output = Vec::new();
    while !text.is_empty() {
        let longest =
            pairs.iter().rev().filter(|(from, _)| text.starts_with(from)).max_by_key(|(from, _)| from.len());
        let (from, to) = longest.map_or((&text[..1], &text[..1]), |(from, to)| (from, to));
        output.extend(to);
        text = &text[from.len()..];
    }
    output
}

#[test]
fn any_chunking_gives_the_output_of_a_plain_search_and_replace() {
    for seed in 0..2000 {
        let rng = &mut Rng::with_seed(seed);
        let pairs: Pairs = (0..rng.usize(1..4)).map(|_| (word(rng, 1..7), word(rng, 0..4))).collect();
        let text = word(rng, 0..60);
        let (mut rewriter, mut rest, mut output) =
            (Rewriter::new(pairs.clone()), Bytes::from(text.clone()), vec![]);
        while !rest.is_empty() {
            output.extend(rewriter.push(rest.split_to(rng.usize(0..9).min(rest.len())), false));
        }
        output.extend(rewriter.push(rest, true));
        assert_eq!(output, naive(&pairs, &text), "seed {seed}");
        assert_eq!(rewriter.rewrite(&text), output, "seed {seed}");
    }
}

#[test]
fn only_the_possible_start_of_a_match_is_held_back() {
    let mut rewriter = Rewriter::new(vec![("secret".into(), "x".into())]);
    assert_eq!(rewriter.push("data: 1\n\n".into(), false), "data: 1\n\n");
    assert_eq!(rewriter.push("a sec".into(), false), "a ");
    assert_eq!(rewriter.push("ret".into(), false), "x");
}
