//! Random scripts that write wherever they can, over damaged JSON and CSV. `LUA_SEEDS` says how many.
//! With the feature `audited`, a reset that leaves one byte changed ends the process.

use tidelock_lua::{Column, MEMORY_WORDS, Sandbox, Task, Type, Value};

const VALUES: &str = "a b c acc _G _ENV string math table json getmetatable('') row row.text g i next nil 1 2.5 'k' 'rep' \
    '__index' '__len' '__mode' {} {1,2,3} ('x'):rep(300) ('0123456789'):rep(3000) function(...)a=...return(b)end \
    'a_constant_that_is_too_long_for_the_table_of_strings'";

/// Each `@` stands for a value.
const STATEMENTS: &str = "a = @; b = @; acc = @; g = @; (@)[@] = @; a = (@)[@]; setmetatable(@, @); rawset(@, @, @); (@)(@); \
    table.insert(@, @); table.remove(@); table.sort(@); table.move(@, 1, 3, 2, @); a = #(@); b = @ .. @; a = tostring(@); \
    a = json.decode(row.text); b = csv.decode(row.text); c = csv.split(row.text, @); a = row.text:gsub('.', @); \
    for _, v in pairs(@) do b = v end; for k in pairs(@) do (@)[k] = nil end; for i = 1, 3000 do c = {i, 's' .. i} end; \
    for i = 1, 300 do (@)[i] = @ end; for i = 1, 700 do (@)['k' .. i] = i end; acc = {acc, @, @}; a = ('%5s%q'):format(@, @); \
    local function f(n) return n > 0 and 1 + f(n - 1) or 0 end a = f(300); a = table.pack(table.unpack(@, 1, 200))";

const TEXTS: [&str; 2] =
    [r#"{"a":[1,2.5e3,null,"x\u00e9\ud83d\ude00\n"],"b":{"c":true,"d":-0.1}}"#, "1,\"a\"\"b\",NA,,-2.5e3,\"x\"\r\n"];

struct Dice(u64);

impl Dice {
    fn below(&mut self, count: usize) -> usize {
        self.0 = self.0.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
        (self.0 >> 33) as usize % count
    }

    fn pick<'a>(&mut self, list: &'a str, separator: &str) -> &'a str {
        list.split(separator).nth(self.below(list.split(separator).count())).unwrap()
    }

    fn code(&mut self) -> String {
        let mut code = String::from("local a, b, c, i, acc, pcall = {}, {}, {}, 1, acc, pcall\n");
        if self.below(4) == 0 {
            let most_left = 300 << (3 * self.below(4)); // so that the limit of steps can fall anywhere
            code += &format!("for _ = 1, {} do end\n", 1_000_000 - self.below(most_left));
        }
        for _ in 0..=self.below(8) {
            let mut statement = format!("pcall(function() {} end);\n", self.pick(STATEMENTS, "; "));
            while statement.contains('@') {
                statement = statement.replacen('@', self.pick(VALUES, " "), 1);
            }
            code += &statement;
        }
        code + "return {acc, out = tostring(a)}"
    }

    fn text(&mut self) -> Vec<u8> {
        let mut text = TEXTS[self.below(2)].as_bytes().to_vec();
        for _ in 0..self.below(3) {
            let at = self.below(text.len());
            text[at] = [text[self.below(text.len())], self.below(256) as u8][self.below(2)];
        }
        text.truncate(self.below(3 * text.len()));
        text
    }
}

#[test]
fn the_same_calls_take_the_same_steps_to_the_same_end() {
    const SCRIPTS: usize = 25;
    let column = |name| Column { name, kind: Type::String, max_bytes: 1000 };
    for seed in 0..std::env::var("LUA_SEEDS").map_or(8, |seeds| seeds.parse().unwrap()) {
        let (mut dice, mut sandbox) = (Dice(seed), Sandbox::new(vec![0; MEMORY_WORDS].leak()).unwrap());
        let scripts: Vec<_> = (0..SCRIPTS).map(|_| (dice.code(), dice.text())).collect();
        for (index, (code, _)) in scripts.iter().enumerate() {
            sandbox.add(code.as_bytes(), index % 2 == 1, &[column(b"text")], &[column(b"out")]).unwrap();
        }
        let mut run = |index: usize| {
            let tasks: &[_] =
                if index % 2 == 1 { &[Task::First, Task::Next, Task::Next, Task::Finish] } else { &[Task::Map] };
            let ends = tasks.iter().map(|&task| {
                let end = sandbox.call(index, task, |_| Value::Text(&scripts[index].1));
                (format!("{:?}", end.map(|fields| fields.map(Vec::from_iter))), std::mem::take(&mut sandbox.steps))
            });
            ends.collect::<Vec<_>>()
        };
        let forwards: Vec<_> = (0..SCRIPTS).map(&mut run).collect();
        for index in (0..SCRIPTS).rev() {
            assert!(!forwards[index][0].0.contains("Syntax"), "seed {seed}: {:?}", forwards[index]);
            assert_eq!(run(index), forwards[index], "seed {seed}:\n{}", scripts[index].0);
        }
    }
}
