//! Makes up programs, and edits to them.

use super::program::{ARCHIVES, Definition, FOLDERS, Kind, Name, Place, Program, ROOT, Unit};
use super::script::Script;
use super::workshop::{OutputKind, Recipe};
use fastrand::Rng;
use std::collections::BTreeMap;

const UNITS: usize = 8;
const LIBRARY: usize = UNITS - 1;

pub struct Editor {
    random: Rng,
    pub program: Program,
    /// Programs that linked, to go back to.
    history: Vec<Program>,
}

impl Editor {
    pub fn new(mut random: Rng, recipe: &Recipe) -> Self {
        let (has_library, has_cplusplus) = (recipe.kind != OutputKind::Static, recipe.has_cplusplus);
        let script = recipe.has_script.then(|| Script::new(&mut random));
        let unit = |number| Unit {
            place: match number {
                0..3 => Place::Object,
                LIBRARY if has_library => Place::SharedLibrary,
                _ => Place::Member { archive: number % ARCHIVES },
            },
            folder: FOLDERS[number % 2],
            is_cplusplus: has_cplusplus && number != LIBRARY && random.u8(..5) < 3,
            has_weak_references: number == LIBRARY || random.u8(..3) == 0,
            definitions: BTreeMap::new(),
        };
        let mut program = Program { units: (0..UNITS).map(unit).collect(), header: BTreeMap::new(), script };
        program.units[0].definitions.insert(ROOT, Definition::default());
        for kind in [Kind::Inline, Kind::Template, Kind::Class].into_iter().filter(|_| has_cplusplus) {
            program.header.extend((0..2).map(|number| (Name { kind, number }, Definition::default())));
        }
        let mut editor = Self { random, program, history: Vec::new() };
        // Some programs start nearly empty, so that updates add the first of everything.
        for _ in 0..editor.random.choice([0, 10, 30, 30]).unwrap() {
            editor.define();
            editor.rewrite();
        }
        editor.program.make_unambiguous();
        editor.program.mend();
        editor
    }

    /// Changes the program, and says how. Now and then the result does not link.
    pub fn edit(&mut self, last_one_linked: bool) -> String {
        if last_one_linked {
            self.history.push(self.program.clone());
        }
        let before = self.program.clone();
        let is_careless = last_one_linked && self.random.u8(..6) == 0;
        let mut story = Vec::new();
        while self.program == before || self.random.u8(..8) == 0 {
            story.push(match self.random.u8(..if self.program.script.is_some() { 25 } else { 20 }) {
                0..4 => self.rewrite(),
                4..6 => self.rewrite_root(),
                6..10 => self.define(),
                10..12 => self.remove(false),
                12 => self.remove(true),
                13 => self.change_binding(),
                14 => self.rewrite_header(),
                15..18 => self.move_unit(),
                18 => self.change_references(),
                19 => self.go_back(),
                20..22 => self.rewrite_step(),
                22..24 => self.change_folder(),
                _ => self.rewrite_script(),
            });
            self.program.make_unambiguous();
            if !is_careless {
                self.program.mend();
            }
        }
        story.join(", ")
    }

    fn any_unit(&mut self) -> usize {
        self.random.usize(..UNITS)
    }

    fn any_name(&mut self) -> Name {
        use Kind::*;
        let kinds =
            [Function, Function, Function, Data, Table, ThreadLocal, Common, Thrower, Constructor, Entry];
        let scripted = [Step, Step, Step, Marker].into_iter().filter(|_| self.program.script.is_some());
        let kind = self.random.choice(kinds.into_iter().chain(scripted).collect::<Vec<_>>()).unwrap();
        let count = match kind {
            Function => 10,
            Marker => 2,
            _ => 4,
        };
        Name { kind, number: self.random.u8(..count) }
    }

    fn any_definition(&mut self) -> (usize, Name) {
        let unit = self.any_unit();
        let names = self.program.units[unit].definitions.keys().copied();
        self.random.choice(names).map_or((0, ROOT), |name| (unit, name))
    }

    /// Keeps most of what `old` uses.
    fn new_body(&mut self, old: &Definition, new_uses: usize) -> Definition {
        let mut uses = old.uses.clone();
        uses.retain(|_| self.random.u8(..3) != 0);
        let defined = self.program.defined();
        for _ in 0..self.random.usize(..=new_uses) {
            let name = if self.random.u8(..4) == 0 {
                self.any_name()
            } else {
                *self.random.choice(&defined).unwrap()
            };
            uses.push(name);
        }
        let bulk = self.random.choice([0, 0, 1, 2, 3, 5, 8, 30]).unwrap();
        Definition { stamp: self.random.u32(1..100_000), bulk, uses, ..*old }
    }

    fn rewrite_in(&mut self, unit: usize, name: Name) -> String {
        let old = self.program.units[unit].definitions.get(&name).cloned().unwrap_or_default();
        let new = self.new_body(&old, if name == ROOT { 8 } else { 4 });
        self.program.units[unit].definitions.insert(name, new);
        format!("write {name} in unit{unit}")
    }

    fn rewrite(&mut self) -> String {
        let (unit, name) = self.any_definition();
        self.rewrite_in(unit, name)
    }

    fn rewrite_root(&mut self) -> String {
        self.rewrite_in(0, ROOT)
    }

    fn define(&mut self) -> String {
        let unit = self.any_unit();
        loop {
            let name = self.any_name();
            if self.program.units[unit].can_define(name) {
                return self.rewrite_in(unit, name);
            }
        }
    }

    fn remove(&mut self, defines_elsewhere: bool) -> String {
        let ((unit, name), other) = (self.any_definition(), self.any_unit());
        if name == ROOT {
            return self.rewrite_root();
        }
        let definition = self.program.units[unit].definitions.remove(&name).unwrap();
        if defines_elsewhere && self.program.units[other].can_define(name) {
            self.program.units[other].definitions.insert(name, definition);
            return format!("move {name} from unit{unit} to unit{other}");
        }
        format!("remove {name} from unit{unit}")
    }

    fn change_binding(&mut self) -> String {
        let (unit, name) = self.any_definition();
        let definition = self.program.units[unit].definitions.get_mut(&name).unwrap();
        definition.is_weak = self.random.bool();
        definition.is_hidden = self.random.u8(..3) == 0;
        format!("rebind {name} in unit{unit}")
    }

    fn rewrite_header(&mut self) -> String {
        let Some((name, old)) = self.random.choice(self.program.header.clone()) else {
            return self.rewrite();
        };
        let new = self.new_body(&old, 8);
        self.program.header.insert(name, new);
        format!("write {name} in the header")
    }

    fn move_unit(&mut self) -> String {
        let unit = self.random.usize(1..LIBRARY);
        let member = Place::Member { archive: self.random.usize(..ARCHIVES) };
        let place =
            self.random.choice([Place::Object, Place::Object, member, member, Place::Absent]).unwrap();
        self.program.units[unit].place = place;
        format!("make unit{unit} {place:?}")
    }

    fn rewrite_step(&mut self) -> String {
        let (unit, number) = (self.random.usize(..LIBRARY), self.random.u8(..4));
        self.rewrite_in(unit, Name { kind: Kind::Step, number })
    }

    fn change_folder(&mut self) -> String {
        let (unit, folder) = (self.random.usize(..LIBRARY), self.random.choice(FOLDERS).unwrap());
        self.program.units[unit].folder = folder;
        format!("put unit{unit} in {folder}")
    }

    fn rewrite_script(&mut self) -> String {
        self.program.script = Some(Script::new(&mut self.random));
        "write the scripts".into()
    }

    fn change_references(&mut self) -> String {
        let unit = self.random.usize(..LIBRARY);
        self.program.units[unit].has_weak_references ^= true;
        format!("flip the weak references of unit{unit}")
    }

    fn go_back(&mut self) -> String {
        let steps = self.random.usize(1..4);
        let Some(earlier) = self.history.iter().rev().nth(steps) else { return self.rewrite() };
        self.program = earlier.clone();
        format!("go back {steps}")
    }
}
