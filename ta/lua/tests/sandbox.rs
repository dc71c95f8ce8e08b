//! The sandbox by itself. With the feature `audited`, each call also checks that the one before has left no trace.

use std::sync::{Mutex, PoisonError};
use tidelock_lua::{Column, Kind, MEMORY_WORDS, Sandbox, Task, Type, Value};

static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

const INPUT: Column = Column { name: b"text", kind: Type::String, max_bytes: 16384 };
const OUTPUT: Column = Column { name: b"out", ..INPUT };

type Outcome = Result<String, (Kind, u16, String)>;

/// Gives each of these in turn to one script, which is a reduce unless they are maps.
fn calls(code: &str, output: Column, calls: &[(Task, &str)]) -> Vec<Outcome> {
    let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
    let mut sandbox = Sandbox::new(vec![0; MEMORY_WORDS].leak()).unwrap();
    sandbox.add(code.as_bytes(), calls[0].0 != Task::Map, &[INPUT], &[output]).unwrap();
    let lossy = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let call = |&(task, text): &(Task, &str)| match sandbox.call(0, task, |_| Value::Text(text.as_bytes())) {
        Ok(fields) => Ok(match fields.and_then(|mut fields| fields.next()) {
            Some(Value::Text(text)) => lossy(text),
            other => format!("{other:?}"),
        }),
        Err(failure) => Err((failure.kind, failure.line, lossy(failure.message()))),
    };
    calls.iter().map(call).collect()
}

/// Runs a map three times, which must all end alike.
fn run_as(code: &str, output: Column, text: &str) -> Outcome {
    let outcomes = calls(code, output, &[(Task::Map, text); 3]);
    assert!(outcomes.iter().all(|outcome| *outcome == outcomes[0]), "{code}: {outcomes:?}");
    outcomes[0].clone()
}

fn run(code: &str) -> Outcome {
    run_as(code, OUTPUT, "")
}

const SHOW: &str = r#"local function show(v)
  if type(v) ~= "table" then return type(v) == "string" and "'" .. v .. "'" or tostring(v) end
  local items = {}
  for key, value in pairs(v) do items[#items + 1] = key .. "=" .. show(value) end
  table.sort(items)
  return "{" .. table.concat(items, " ") .. "}"
end "#;

/// The value of an expression, or its error.
fn show(expression: &str, text: &str) -> String {
    run_as(&format!("{SHOW} return {{out = show({expression})}}"), OUTPUT, text).unwrap_or_else(|failure| failure.2)
}

#[test]
fn a_script_can_name_only_these() {
    let code = "local all = {} for name in pairs(_G) do all[#all + 1] = name end
        table.sort(all) return {out = table.concat(all, ' ')}";
    assert_eq!(
        run(code).unwrap(),
        "_G _VERSION assert csv error getmetatable ipairs json math next pairs pcall rawequal rawget rawlen rawset \
         select setmetatable string table tonumber tostring type utf8 xpcall"
    );
    assert_eq!(show("{math.random, math.randomseed, string.dump, ('').dump}", ""), "{}");
    assert_eq!(
        show("{tostring({}), tostring(next), ('%p %p'):format({}, 'a'), ('%s'):format(show)}", ""),
        "{1='table: (null)' 2='function: (null)' 3='(null) (null)' 4='function: (null)'}"
    );
}

#[test]
fn nothing_outlasts_a_call() {
    for code in [
        "n = (n or 0) + 1 return {out = n}",
        "for i = 1, 500 do _G['g' .. i] = (_G['g' .. i] or 0) + 1 end return {out = g500}",
        "string.n = (string.n or 0) + 1 return {out = ('').n}",
        "math.pi = math.pi - 2 return {out = math.floor(math.pi)}",
        "table[1] = #table + 1 return {out = table[1]}",
        "local m = getmetatable('') local n = m.__index == string and 1 or 2 m.__index = {} return {out = n}",
        "local n = getmetatable(_G) and 2 or 1 setmetatable(_G, {}) return {out = n}",
        "local n = json and 1 or 2 _ENV = nil return {out = n}",
        // With the library unnamed, the collector runs many times.
        "local n = utf8.char and 1 or 2 utf8.char = nil utf8 = nil for i = 1, 9000 do local t = {i} end return {out = n}",
    ] {
        assert_eq!(run(code), Ok("1".into()), "{code}");
        let reduce = code.replace("return {out = ", "return {out = (acc and acc.out or '') .. ");
        let tasks =
            [Task::First, Task::Next, Task::Next, Task::Finish, Task::First, Task::Finish].map(|task| (task, ""));
        let outcomes = calls(&reduce, OUTPUT, &tasks);
        assert_eq!([&outcomes[3], &outcomes[5]], [&Ok("111".into()), &Ok("1".into())], "{reduce}");
    }
}

#[test]
fn no_order_depends_on_an_address_or_on_earlier_rows() {
    let code = "local t, order = {}, {}
        for i = 1, 20 do t[{}] = i t[function() return i end] = -i t[row.text .. i] = i / 2 end
        t[next], t[string], t[pairs] = 'a', 'b', 'c'
        for _, v in pairs(t) do order[#order + 1] = v end
        local list = {}
        for i = 1, 600 do list[i] = {i, key = i % 300 < 2 and 0 or 1 + i % 3} end
        table.sort(list, function(a, b) return a.key < b.key end)
        return {out = table.concat(order, ' ') .. list[17][1]}";
    let alone = run_as(code, OUTPUT, "x").unwrap();
    // The second sandbox is at another address.
    assert_eq!(calls(code, OUTPUT, &[(Task::Map, &"y".repeat(900)), (Task::Map, "x")])[1], Ok(alone));
}

#[test]
fn the_collector_runs_and_does_not_show() {
    let code = "local weak = {} setmetatable(weak, {}) getmetatable(weak).__mode = 'v' weak[1] = {}
        local text = '' for i = 1, 1500 do text = text .. 'abcd' end
        local big = ('x'):rep(100):rep(1000)
        return {out = type(weak[1]) .. #text + #big}";
    assert_eq!(run(code), Ok("table106000".into()));
}

#[test]
fn an_acc_can_be_anything_and_outlasts_the_collector() {
    let code = "if not acc then
          local sum = 0
          acc = setmetatable({add = function(n) sum = sum + n end}, {__index = function() return sum end})
        end
        for i = 1, 50 do leak = {('x'):rep(300) .. i} _G[i] = leak end
        acc.add(#row.text)
        return acc";
    let mut tasks = vec![(Task::Next, "abc"); 3000];
    (tasks[0].0, tasks[2999].0) = (Task::First, Task::Finish);
    assert_eq!(calls(code, OUTPUT, &tasks)[2999], Ok("8997".into()));
}

#[test]
fn a_call_that_is_stopped_inside_the_allocator_leaves_nothing_behind() {
    let code = "local n = tonumber(row.text)
        if n > 0 then for i = 1, n do end return {out = #('x'):rep(1000):rep(40)} end
        local a, b = ('a'):rep(1000):rep(100), ('b'):rep(1000):rep(90)
        return {out = a:sub(5000, 5002) .. #a}";
    // Each row has its last step at another place.
    let rows: Vec<_> = (985_000..1_000_000).step_by(97).map(|n| n.to_string()).collect();
    let tasks: Vec<_> = rows.iter().flat_map(|row| [(Task::Map, &**row), (Task::Map, "0")]).collect();
    let outcomes = calls(code, OUTPUT, &tasks);
    assert!(outcomes[0].is_ok() && outcomes[outcomes.len() - 2].is_err(), "the rows must span the limit");
    for (row, pair) in rows.iter().zip(outcomes.chunks(2)) {
        assert_eq!(pair[1], Ok("aaa100000".into()), "after {row}");
    }
}

#[test]
fn a_reduce_can_set_many_globals_for_each_of_many_rows() {
    const ROWS: usize = 3000;
    let text = "x".repeat(480);
    let mut tasks = vec![(Task::Next, &*text); ROWS + 1];
    (tasks[0].0, tasks[ROWS].0) = (Task::First, Task::Finish);
    for work in ["local _ = row.text:rep(10)", "acc[acc.out % 500 + 1] = {}"] {
        let code = format!(
            "a, b, c, d, e, f, g, h = 1, 2, 3, 4, 5, 6, 7, 8
            acc = acc or {{out = 0}} {work} acc.out = acc.out + 1 return acc"
        );
        assert_eq!(calls(&code, OUTPUT, &tasks)[ROWS], Ok(ROWS.to_string()), "{work}");
    }
}

#[test]
fn each_bomb_ends_at_its_limit_and_its_line() {
    let mut wrong = Vec::new();
    for line in include_str!("bombs.txt").lines().filter(|line| !line.starts_with('#')) {
        let (kind, code) = line.split_once(": ").unwrap();
        match run(&format!("\n\n{code}\n")) {
            Err((got, 3, _)) if format!("{got:?}") == kind => {}
            outcome => wrong.push(format!("{line}: {outcome:?}")),
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn an_error_has_its_line_and_its_message() {
    for (code, kind, line, message) in [
        ("\nreturn row.a.b", Kind::Error, 2, "attempt to index a nil value (field 'a')"),
        ("\nerror('no: 5')", Kind::Error, 2, "no: 5"),
        ("\n\nerror('bare', 0)", Kind::Error, 3, "bare"),
        ("local function f()\nerror('up', 2)\nend\nf()", Kind::Error, 4, "up"),
        ("\nerror({})", Kind::Error, 2, "the error is neither a string nor a number"),
        ("error(2^53)", Kind::Error, 1, "9.007199254741e+15"),
        ("error(('x'):rep(500))", Kind::Error, 1, &"x".repeat(116)),
        ("\nreturn io.open('x')", Kind::Error, 2, "attempt to index a nil value (global 'io')"),
        ("\n\nreturn 5", Kind::Result, 3, "it returned a number, and not a table of its fields"),
        ("\nx = = 1", Kind::Syntax, 2, "unexpected symbol near '='"),
        ("end, function()", Kind::Syntax, 1, "<eof> expected near 'end'"),
    ] {
        assert_eq!(run(code), Err((kind, line, message.into())), "{code}");
    }
    assert_eq!(show("{pcall(error, 'caught')}", ""), "{1=false 2='caught'}");
}

#[test]
fn garbage_between_small_objects_leaves_room_for_a_large_one() {
    let code = "local t = {} for i = 1, 1500 do t[i] = {i} local _ = ('x'):rep(70):rep(10) end return {out = #t}";
    assert_eq!(run(code), Ok("1500".into()));
}

#[test]
fn a_call_holds_as_much_as_the_manual_says() {
    for (rows, work) in [(8000, "acc[n] = n + 0.5"), (2000, "acc[row.text .. n] = true")] {
        let code = format!("acc = acc or {{out = 0}} local n = acc.out + 1 {work} acc.out = n return acc");
        let mut tasks = vec![(Task::Next, "device-"); rows + 1];
        (tasks[0].0, tasks[rows].0) = (Task::First, Task::Finish);
        assert_eq!(calls(&code, OUTPUT, &tasks)[rows], Ok(rows.to_string()), "{work}");
    }
    let joined = "local t, parts = {}, {} for i = 1, 2000 do t['id' .. i] = true parts[i] = 'id' .. i end
        return {out = #table.concat(parts, ',0123456789')}";
    assert_eq!(run(joined), Ok("32882".into()));
}

#[test]
fn a_field_is_converted_but_never_cut() {
    let word = |word: u64| Ok(format!("Some(Word({word}))"));
    let wrong = |message: &str| Err((Kind::Result, 1, format!("out {message}")));
    for (kind, value, want) in [
        (Type::Int64, "math.mininteger", word(1 << 63)),
        (Type::Int64, "3.0", word(3)),
        (Type::Int64, "'12'", word(12)),
        (Type::Int64, "nil", Ok("Some(Null)".into())),
        (Type::Int64, "3.5", wrong("must be an int64, and is 3.5")),
        (Type::Int64, "'NA'", wrong("must be an int64, and is \"NA\"")),
        (Type::Int32, "1 << 31", wrong("must be an int32, and is 2147483648")),
        (Type::Float64, "2", word(2_f64.to_bits())),
        (Type::Float64, "0/0", wrong("must be a finite float64, and is nan")),
        (Type::Float32, "0.1", word(f64::from(0.1_f32).to_bits())),
        (Type::Float32, "1e39", wrong("must be a finite float32, and is 1e+39")),
        (Type::Bool, "false", word(0)),
        (Type::Bool, "1", wrong("must be a bool, and is 1")),
        (Type::String, "12", Ok("12".into())),
        (Type::String, "'éé'", Ok("éé".into())),
        (Type::String, "'abcde'", wrong("has 5 bytes, and its maxBytes is 4")),
        (Type::String, r"'\xc3'", wrong("is not UTF-8")),
        (Type::String, r"'\u{d800}'", wrong("is not UTF-8")),
        (Type::String, "{}", wrong("must be a string, and is a table")),
    ] {
        assert_eq!(run_as(&format!("return {{out = {value}}}"), Column { kind, max_bytes: 4, ..OUTPUT }, ""), want);
    }
}

#[test]
fn json_is_decoded_strictly() {
    for (text, want) in [
        (r#" {"a": [1, null, 2.0, {}], "b": null, "c": true} "#, "{a={1=1 3=2.0 4={}} c=true}"),
        ("[9007199254740993, -9223372036854775808]", "{1=9007199254740993 2=-9223372036854775808}"),
        ("[9223372036854775808, 1E2]", "{1=9.2233720368548e+18 2=100.0}"),
        (r#""\u00e9\ud83d\ude00\ud83d\u0041\"\\\/\n""#, "'é😀\u{fffd}A\"\\/\n'"),
        ("null", "nil"),
        ("", "bad JSON: expected a value at byte 1"),
        ("[1,]", "bad JSON: expected a value at byte 4"),
        ("01", "bad JSON: expected the end at byte 2"),
        ("1\0", "bad JSON: expected the end at byte 2"),
        ("{\"a\" 1}", "bad JSON: expected a colon at byte 6"),
        ("\"a\nb\"", "bad JSON: expected a closing quote at byte 3"),
        ("\"\\", "bad JSON: expected an escape at byte 3"),
        ("\"\\u12", "bad JSON: expected a hexadecimal digit at byte 6"),
        (&"[".repeat(10_000), "bad JSON: nested more than 64 deep"),
    ] {
        assert_eq!(show("json.decode(row.text)", text), want, "{text}");
    }
    let largest = format!("[{}1]", r#"{"a":1},"#.repeat(2047));
    assert_eq!(show("#json.decode(row.text)", &largest), "2048");
}

#[test]
fn csv_is_split_or_decoded() {
    for (call, text, want) in [
        ("split(row.text)", "a,,\"b,\"\"c\"\"\",1,\r\n", "{1='a' 2='' 3='b,\"c\"' 4='1' 5=''}"),
        ("split(row.text, ';')", "a,b;c", "{1='a,b' 2='c'}"),
        ("split(row.text)", "", "{1=''}"),
        ("decode(row.text)", "1,-2.5,,NA,007,9E,\"3\",\"\",null", "{1=1 2=-2.5 5='007' 6='9E' 7='3' 8=''}"),
        ("decode(row.text, {'a', false, 'c'}, '\\t')", "1\t2\tx\t4", "{a=1 c='x'}"),
        ("split(row.text)", "a,\"b", "bad CSV: cell 2 has no closing quote"),
        ("split(row.text)", "\"a\"b", "bad CSV: cell 1 goes on after its closing quote"),
        ("split(row.text, '::')", "", "bad argument #2 to 'split' (a delimiter is one byte, and not a quote)"),
    ] {
        assert_eq!(show(&format!("csv.{call}"), text), want, "{text}");
    }
}

#[test]
fn the_largest_code_fits_or_says_so() {
    let lines: String = (0..2000).map(|i| format!("if n == {i} then n = {i}.5 end\n")).collect();
    assert_eq!(run(&format!("local n = 1999 {lines} return {{out = n}}")), Ok("1999.5".into()));
    assert_eq!(run(&"f=function()end ".repeat(4000)).unwrap_err().0, Kind::Memory);
}
