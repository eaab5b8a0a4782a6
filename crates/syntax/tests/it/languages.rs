//! One small program in each language, in which `Dog` extends `Animal` and its `speak` calls `bark`.

use offshoot_syntax::{Role, Wanted};

use crate::graph::Repository;

const PROGRAMS: &[(&str, &str, &str)] = &[
    (
        "a.py",
        "LIMIT = 3\nclass Animal: pass\ndef bark(): pass\n@register\nclass Dog(zoo.Animal, metaclass=Meta):\n    \
         # bark\n    async def speak(self):\n        return f'bark {bark()}'\n    wag = lambda self: 1\n",
        "variable LIMIT, class Animal, function bark, class Dog, method Dog.speak, method Dog.wag",
    ),
    (
        "a.js",
        "class Animal {}\nexport const bark = () => 'bark';\nclass Dog extends Animal {\n  speak() { bark(); }\n  \
         #wag = () => 1;\n}\nDog.prototype.sit = function () {};\nfunction* run() {}\nconst o = { eat: function () {} };\n",
        "class Animal, function bark, class Dog, method Dog.speak, method Dog.#wag, method Dog.sit, function run, \
         variable o, method o.eat",
    ),
    (
        "a.ts",
        "interface Animal { speak(): void }\ntype Id = string;\nfunction bark<T>(): void {} // bark\n\
         export class Dog implements Animal {\n  speak(): void { bark<Id>(); }\n}\nnamespace Zoo { enum Size { Big } }\n",
        "interface Animal, method Animal.speak, type Id, function bark, class Dog, method Dog.speak, module Zoo, \
         class Zoo.Size",
    ),
    (
        "a.tsx",
        "abstract class Animal {}\nconst bark = () => <b />;\nclass Dog extends Animal {\n  speak = () => bark();\n}\n",
        "class Animal, function bark, class Dog, method Dog.speak",
    ),
    (
        "a.rs",
        "trait Animal { fn speak(&self); }\nstruct Dog<T>(T);\n/// bark\nfn bark() {}\nimpl<T> Animal for Dog<T> {\n    \
         fn speak(&self) { assert!(bark()); }\n}\nmacro_rules! wag { () => {} }\nmod zoo { const MAX: u8 = 1; }\n",
        "interface Animal, method Animal.speak, class Dog, function bark, impl Dog, method Dog.speak, macro wag, \
         module zoo, variable zoo.MAX",
    ),
    (
        "a.go",
        "package a\ntype Animal interface {\n\tspeak()\n}\ntype Dog[T any] struct {\n\tAnimal\n}\n// bark\nfunc bark() {}\n\
         func (d *Dog[T]) speak() { bark() }\ntype (\n\tId int\n)\nconst Max = 1\nvar (\n\tzoo = 2\n)\n",
        "interface Animal, method Animal.speak, class Dog, function bark, method Dog.speak, type Id, variable Max, \
         variable zoo",
    ),
    (
        "A.java",
        "interface Animal {}\nclass Dog implements Animal {\n  Dog() {}\n  static int[] bark() { return \"bark\"; }\n  \
         @Override\n  public void speak() { this.bark(); }\n  record Tag(int n) {}\n}\n",
        "interface Animal, class Dog, method Dog.Dog, method Dog.bark, method Dog.speak, class Dog.Tag",
    ),
    (
        "a.cpp",
        "struct Animal { virtual void speak(); };\ntemplate <class T> T &bark() {}\nclass Dog : public Animal {\n  \
         ~Dog() {}\n  bool operator<(Dog) { return 1; }\n};\nvoid Dog::speak() { bark<int>(); }\nnamespace zoo { using Id = int; }\n\
         API pen_t open(int n) { return n; }\nclass API Cat {\n  int n;\n};\nclass API Fox : public Cat {\n  int n;\n};\n",
        "class Animal, method Animal.speak, function bark, class Dog, method Dog.~Dog, method Dog.operator<, \
         method Dog.speak, module zoo, type zoo.Id, function open, class Cat, class Fox",
    ),
    (
        "a.cs",
        "interface Animal {}\nclass Dog : Animal {\n  int Age { get; }\n  static T bark<T>() => default; // bark\n  \
         public void speak() { bark<int>(); }\n}\nnamespace Zoo.Pens { struct Pen {\n  void IList<int>.Clear() {}\n\
         public static Pen operator +(Pen a) => a;\n  public static implicit operator int(Pen a) => 1;\n} }\n",
        "interface Animal, class Dog, variable Dog.Age, method Dog.bark, method Dog.speak, module Zoo.Pens, \
         class Zoo.Pens.Pen, method Zoo.Pens.Pen.IList.Clear, method Zoo.Pens.Pen.operator+, \
         method Zoo.Pens.Pen.operator int",
    ),
    (
        "a.rb",
        "module Animal\n  def self.bark; 'bark'; end\nend\nclass Dog\n  include Animal\n  def speak\n    self.bark\n  end\n  \
         def good?; end\n  def age=(n); end\nend\n",
        "module Animal, method Animal.bark, class Dog, method Dog.speak, method Dog.good?, method Dog.age=",
    ),
    (
        "a.php",
        "<?php\ninterface Animal {}\nfunction &bark() { return 'bark'; }\nclass Dog implements \\Zoo\\Animal {\n  \
         const LEGS = 4;\n  public function speak() { bark(); }\n}\n",
        "interface Animal, function bark, class Dog, variable Dog.LEGS, method Dog.speak",
    ),
    (
        "a.c",
        "#define MAX(a) a\ntypedef struct {\n  int n;\n} Dog;\ntypedef int (*Trick)(int);\nstruct pen { int n; };\n\
         static char **\nbark(void) { return \"bark\"; }\nint speak(void) { bark(); }\n\
         INLINE pen_t *\npen_of(dog_t *dog) {\n  return 0;\n}\nvoid sit(int a) {\n#if A\n  if (a) {\n#else\n  if (!a) {\n#endif\n  }\n}\n",
        "macro MAX, type Dog, type Trick, class pen, function bark, function speak, function pen_of, function sit",
    ),
];

#[test]
fn every_definition_is_outlined_and_found_by_name() {
    for (path, source, expected) in PROGRAMS {
        let repository = Repository::with(&[(path, source)]);
        let view = repository.graph.view(&[]);
        let outline = view.outline(path).unwrap().definitions;
        let listed: Vec<_> = outline.iter().map(|each| format!("{} {}", each.kind, each.qualified_name)).collect();
        assert_eq!(listed.join(", "), *expected, "{path}");
        for definition in outline.iter().filter(|definition| definition.kind.to_string() != "impl") {
            let found = view.definitions(&definition.qualified_name, Wanted::Any, 10).definitions;
            assert!(found.iter().any(|each| each.line == definition.line), "{definition}");
        }
    }
}

#[test]
fn callers_and_subclasses_are_found_but_not_comments_or_strings() {
    for (path, source, _) in PROGRAMS {
        let repository = Repository::with(&[(path, source)]);
        let view = repository.graph.view(&[]);
        let uses = view.references("bark", None, 10).references;
        assert_eq!(uses.iter().map(|each| each.role).collect::<Vec<_>>(), [Role::Call], "{path}");
        assert!(uses[0].within.as_ref().unwrap().ends_with("speak"), "{path}");
        if *path != "a.c" {
            let subclasses = view.references("Animal", Some(Role::Subclass), 10).references;
            assert_eq!(
                subclasses.iter().map(|each| each.within.as_deref()).collect::<Vec<_>>(),
                [Some("Dog")],
                "{path}"
            );
        }
    }
}

#[test]
fn mangled_programs_and_queries_never_panic() {
    let mut random = fastrand::Rng::with_seed(7);
    let repository = Repository::with(&[]);
    for (path, source, _) in PROGRAMS.iter().cycle().take(10 * PROGRAMS.len()) {
        let mut bytes = source.as_bytes().to_vec();
        for _ in 0..random.usize(1..6) {
            let at = random.usize(..bytes.len() - 10);
            bytes.splice(at..at + random.usize(..10), [random.u8(1..)]);
        }
        let edits = [offshoot_syntax::FileEdit { path, before: Some(source.as_bytes()), after: Some(&bytes) }];
        let view = repository.graph.view(&edits);
        for definition in view.outline(path).unwrap().definitions {
            assert!(definition.start_line <= definition.line && definition.line <= definition.end_line, "{definition}");
        }
        let query = String::from_utf8_lossy(&bytes[random.usize(..bytes.len())..]);
        for query in [&query, "Dog", "bark"] {
            view.definitions(query, Wanted::Any, 3).to_string();
            view.references(query, None, 3).to_string();
            view.search(query, 3).to_string();
            offshoot_syntax::shell_words(query);
        }
        offshoot_syntax::judge_edits(&edits);
    }
}
