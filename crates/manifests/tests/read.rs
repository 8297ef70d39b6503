use std::fs;
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use evenkeel_manifests::*;
use serde_json::{Value, json};

fn values(text: &str) -> Vec<Value> {
    let documents = read("a.yaml", text.as_bytes()).unwrap_or_else(|error| panic!("{error} in\n{text}"));
    documents.into_iter().map(|document| document.value).collect()
}

fn lines(text: &str) -> Vec<usize> {
    read("a.yaml", text.as_bytes()).unwrap().iter().map(|document| document.line).collect()
}

fn error(text: impl AsRef<[u8]>) -> String {
    read("a.yaml", text.as_ref()).unwrap_err().to_string()
}

#[test]
fn untidy_files_read_as_clean_ones() {
    let clean = [json!({"a": {"x": 1}, "b": {"x": 1, "z": "p\nq\n"}}), json!({"c": 1})];
    for text in [
        "a: {x: 1}\nb:\n  x: 1\n  z: |\n    p\n    q\n---\nc: 1",
        "\u{feff}a: {x: 1}\r\nb:\r\n  x: 1\r\n  z: |\r\n    p\r\n    q\r\n---\r\nc: 1\r\n",
        "# top\n---\n---\na: &a {x: 1} # note\nb:\n  <<: *a\n  z: \"p\\nq\\n\"\n---#x\n# only this\n--- # y\nc: 1\n---\n",
        "%YAML 1.1\n---\n  a: {x: 1}\n  b: {x: 1, z: \"p\\nq\\n\"}\n...\n--- {c: 1}\n---\nnull",
        "\n  a: {x: 1}\n  b: {x: 1, z: \"p\\nq\\n\"}\n---\n\u{feff}c: 1\n\u{feff}---\n",
        "\u{feff} {\"a\": {\"x\": 1.0},\r\n\t\"b\": {\"x\": 1, \"z\": \"p\\nq\\n\"}}{\"c\": 1}\n\n",
        "{\"a\": {\"x\": 1}, \"b\": {\"x\": 1, \"z\": \"p\\nq\\n\"}} # note\n---\nc: 1",
        "{a: {x: 1}, b: {x: 1, z: \"p\\nq\\n\"}}\n---\n{c: 1}",
    ] {
        assert_eq!(values(text), clean, "{text}");
    }
    for text in ["", "\n", "\u{feff}", "---", "# nothing", "kind: List\nitems: []", "kind: List\nitems:"] {
        assert!(values(text).is_empty(), "{text}");
    }
    assert_eq!(values("a: |\n  ---\n  b"), [json!({"a": "---\nb\n"})]);
    assert_eq!(values("{a: 5\"}\n---\nb: 1"), [json!({"a": "5\""}), json!({"b": 1})]);
}

/// The right values are those of kubectl 1.34.
#[test]
fn scalars_resolve_as_in_kubernetes() {
    let written = "[y, No, ON, oN, tRUE, ~, NULL, nUll, '', 'yes', 0644, 0o17, 0x1F, -0b11, 1_000, +5, 089, 1.0, 1e3, .5, \
        -.5, 1., 1.2.3, 1:30, 2001-01-01, 2001-12-14T21:59:43Z, 100m, 1e999, +inf, nan, 0x, =, 9223372036854775807, \
        !!str 1, !!int '2', !!float 3, !!binary aGk=, !own 4, 0x+1, _1]";
    let meant = json!([
        true,
        false,
        true,
        "oN",
        "tRUE",
        null,
        null,
        "nUll",
        "",
        "yes",
        420,
        15,
        31,
        -3,
        1000,
        5,
        89,
        1,
        1000,
        0.5,
        -0.5,
        1,
        "1.2.3",
        "1:30",
        "2001-01-01",
        "2001-12-14T21:59:43Z",
        "100m",
        "1e999",
        "+inf",
        "nan",
        "0x",
        "=",
        i64::MAX,
        "1",
        2,
        3,
        "hi",
        "4",
        "0x+1",
        "_1"
    ]);
    assert_eq!(values(written), [meant]);
    assert_eq!(values("on: 1\n0x10: 2\n1.5: 3\nk:"), [json!({"true": 1, "16": 2, "1.5": 3, "k": null})]);
}

#[test]
fn later_keys_and_merges_win() {
    let found =
        values("a: &a {p: 1, q: 1}\nb: &b {q: 2, r: 2}\nc: {p: 0, <<: [*a, *b], r: 3, r: 4, '<<': 5}");
    assert_eq!(found[0]["c"], json!({"p": 1, "q": 1, "r": 4, "<<": 5}));
}

#[test]
fn documents_and_items_know_their_lines() {
    assert_eq!(lines("# c\n\na: 1\n---\n---\n# c\nb: 2\n"), [3, 7]);
    assert_eq!(lines("\n{\"a\": \"}\\\"\"\n}\n\n{}{}"), [2, 5, 5]);
    assert_eq!(lines("a: 1\n---\nitems:\n- a: 1\n  items: [1]\n- b: 2\nkind: List\n"), [1, 4, 6]);
    assert_eq!(lines("\n{\"kind\": \"List\", \"items\": [\n{},\n\n{}]}"), [3, 5]);
    let pods = values("{apiVersion: v1, kind: PodList, items: [{a: 1}, {kind: List, items: [{b: 2}]}]}");
    assert_eq!(pods, [json!({"apiVersion": "v1", "kind": "Pod", "a": 1}), json!({"b": 2})]);
    assert_eq!(values("kind: AllowList\nspec: {}").len(), 1);
}

#[test]
fn a_broken_file_is_named_with_its_line() {
    for (text, start) in [
        (&b"a: 1\n---\nb: 1\nc: d: e\n"[..], "a.yaml:4: invalid YAML"),
        (b"a: 1\r\n---\r\nb:\r\n  - 1\r\n c: 2\r\n", "a.yaml:5: invalid YAML"),
        (b"a: &a 1\n---\nb: *a\n", "a.yaml:3: invalid YAML"),
        (b"a: &a\n  b: *a\n", "a.yaml:2: an anchor contains itself"),
        (b"a: 1\n<<: 1\n", "a.yaml:2: << takes"),
        (b"a: 1\n[b]: 1\n", "a.yaml:2: a key must"),
        (b"a: 1\nb: .inf\n", "a.yaml:2: JSON has no .inf"),
        (b"a: 1\nb: !!int x\n", "a.yaml:2: the value does not fit"),
        (b"a: 1\nb: \xff\n", "a.yaml:2: the text is not UTF-8"),
        (b"\xff\xfea\0", "a.yaml:1: the text is not UTF-8"),
        (b"\n{\"a\": 1,\n\"b\" 2 : }}", "a.yaml:3: invalid JSON"),
        (b"{}\n{}\n{\"a\":\n", "a.yaml:4: invalid JSON"),
    ] {
        assert!(error(text).starts_with(start), "{} is not {start}", error(text));
    }
    let mut documents = stream("a.yaml", &b"a: 1\n---\n]\n---\nb: 1"[..]);
    assert!(
        documents.next().unwrap().is_ok() && documents.next().unwrap().is_err() && documents.next().is_none()
    );
}

#[test]
fn limits_are_refused() {
    let nested = |key: &str, depth| format!("{{{key}: {}{}}}", "[".repeat(depth - 1), "]".repeat(depth - 1));
    for key in ["a", "\"a\""] {
        for start in ["", "---\n"] {
            assert_eq!(values(&(start.to_owned() + &nested(key, MAX_DEPTH))).len(), 1);
            for depth in [MAX_DEPTH + 1, 100_000] {
                assert!(error(start.to_owned() + &nested(key, depth)).contains("nested deeper"));
            }
        }
    }
    let tower: String = (1..200).map(|n| format!("k{n}: &a{n} [*a{}]\n", n - 1)).collect();
    assert!(error(format!("k: &a0 1\n{tower}")).contains("nested deeper"));

    let doubling =
        |levels| (1..levels).map(|n| format!("k{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect::<String>();
    assert!(error(format!("k: &a0 1\n{}", doubling(60))).contains("aliases expand"));
    assert!(error(format!("k: &a0 1\n{}---\n", doubling(12)).repeat(1000)).contains("aliases expand"));
    assert!(error(format!("{{\"a\": [{}1]}}", "1,".repeat(MAX_DOCUMENT_NODES))).contains("keys and values"));

    for start in ["a: ", "{\"a\": \""] {
        let endless = BufReader::new(start.as_bytes().chain(io::repeat(b'x')));
        assert!(stream("a", endless).next().unwrap().unwrap_err().message.contains("limit of 32 MiB"));
    }
}

#[test]
fn a_stream_reads_no_further_than_it_must() {
    for start in ["a: 1\n---\n", "{\"a\": 1}"] {
        let mut input = start.as_bytes().chain(&b"rest"[..]);
        assert_eq!(stream("a", &mut input).next().unwrap().unwrap().value, json!({"a": 1}));
        assert_eq!(io::read_to_string(input).unwrap(), "rest");
    }
}

fn random_value(dice: &mut fastrand::Rng, depth: usize) -> Value {
    const WORDS: [&str; 12] = ["a", "yes", "010", "---", "}", "\"", "\\", "x\n---\ny", "#", "é ü", "<<", ""];
    let word = |dice: &mut fastrand::Rng| WORDS[dice.usize(..WORDS.len())];
    match if depth == 0 { 5 } else { dice.u8(..if depth < 4 { 6 } else { 4 }) } {
        0 => dice.i64(..).into(),
        1 => [json!(null), json!(true), json!(0.25)][dice.usize(..3)].clone(),
        2 | 3 => word(dice).into(),
        4 => (0..dice.usize(..4)).map(|_| random_value(dice, depth + 1)).collect(),
        _ => (0..dice.usize(1..4)).map(|_| (word(dice), random_value(dice, depth + 1))).collect(),
    }
}

fn block_yaml(value: &Value, indent: &str) -> String {
    let entries: Vec<_> = match value {
        Value::Array(items) => items.iter().map(|item| ("-".to_owned(), item)).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(key, item)| (format!("{}:", json!(key)), item)).collect()
        }
        _ => Vec::new(),
    };
    if entries.is_empty() {
        return format!("{indent}{value} # note\n");
    }
    entries
        .iter()
        .map(|(lead, item)| format!("{indent}{lead}\n{}", block_yaml(item, &format!("{indent}  "))))
        .collect()
}

#[test]
fn random_files_read_back_and_damaged_ones_never_panic() {
    for seed in 0..500 {
        let dice = &mut fastrand::Rng::with_seed(seed);
        let (is_json, mut text, mut expected) = (dice.bool(), String::new(), Vec::new());
        for _ in 0..dice.usize(1..5) {
            let value = random_value(dice, 0);
            text += if is_json { ["", "\n", " \n\n"] } else { ["---\n", "---\n# c\n\n", "---\n--- # c\n"] }
                [dice.usize(..3)];
            let line = text.matches('\n').count() + 1;
            text += &if is_json { format!("{value:#}") } else { block_yaml(&value, "") };
            expected.push(Document { file: "f".into(), line, value });
        }
        let text = text.replace('\n', if dice.bool() { "\r\n" } else { "\n" });
        let mut bytes = [if dice.bool() { "\u{feff}" } else { "" }, &text].concat().into_bytes();
        let found: Result<Vec<_>, _> =
            stream("f", BufReader::with_capacity(dice.usize(1..9), &bytes[..])).collect();
        assert_eq!(found, Ok(expected), "seed {seed}:\n{text}");

        for _ in 0..5 {
            let place = dice.usize(..bytes.len());
            bytes[place] = dice.choice(*b"{}[]\"'\\&*!|>-:,#% \t\n\xEF\0").unwrap();
            if let Err(error) = read("f", &bytes) {
                assert!((1..=bytes.len()).contains(&error.line), "seed {seed}: {error}");
            }
        }
    }
}

fn files_under(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| files_under(entry.unwrap().path())).collect(),
        Err(_) => vec![path],
    }
}

#[test]
fn real_manifests_are_read() {
    let upstream = Path::new("../../../shared/upstream");
    if !upstream.is_dir() {
        return writeln!(io::stderr(), "SKIPPED real_manifests_are_read: ../shared is absent").unwrap();
    }
    let (mut documents, mut faults) = (0, Vec::new());
    for path in files_under(upstream.to_owned()) {
        let (name, text) = (path.to_str().unwrap(), fs::read_to_string(&path).unwrap());
        let is_template = name.contains("/cluster-version-operator") && text.contains("{{");
        if (is_manifest(name) || name.ends_with("image-references")) && !is_template {
            match read(name, text.as_bytes()) {
                Ok(found) => documents += found.len(),
                Err(error) => faults.push(error.to_string()),
            }
        }
    }
    assert!(faults.is_empty() && documents > 600, "{documents} documents, and {faults:#?}");
}
