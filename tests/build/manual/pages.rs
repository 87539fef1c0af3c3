//! Reads the code blocks of a page of the manual. CONTRIBUTING.md says what each kind means.

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TextMergeStream};

/// The examples under one heading.
#[derive(Default)]
pub struct Section {
    pub heading: String,
    /// Each with the name on its first line, unless it is only a part of a file.
    pub files: Vec<(Option<String>, String)>,
    pub commands: Vec<Command>,
}

pub struct Command {
    pub script: String,
    /// What the page says that it prints. If it says nothing, the script must succeed.
    pub output: Option<String>,
}

/// The sections that hold examples.
pub fn sections(page: &str) -> Vec<Section> {
    let mut sections = vec![Section::default()];
    let mut events = TextMergeStream::new(Parser::new(page));
    while let Some(event) = events.next() {
        match event {
            Event::Start(Tag::Heading { .. }) => {
                sections.push(Section { heading: text(events.next()), ..Section::default() });
            }
            Event::Start(Tag::CodeBlock(kind)) => {
                let language = if let CodeBlockKind::Fenced(language) = &kind { &**language } else { "" };
                sections.last_mut().unwrap().add(language, text(events.next()));
            }
            _ => {}
        }
    }
    sections.retain(|section| !section.files.is_empty() || !section.commands.is_empty());
    sections
}

fn text(event: Option<Event>) -> String {
    if let Some(Event::Text(text) | Event::Code(text)) = event { text.into_string() } else { String::new() }
}

impl Section {
    fn add(&mut self, language: &str, text: String) {
        match language {
            "text" | "json" if !text.starts_with("$ ") => {}
            "sh" => self.commands.push(Command { script: text, output: None }),
            "console" if text.starts_with("$ ") => {
                for line in text.lines() {
                    match line.strip_prefix("$ ") {
                        Some(script) => {
                            self.commands.push(Command { script: script.into(), output: Some(String::new()) })
                        }
                        None => {
                            *self.commands.last_mut().unwrap().output.as_mut().unwrap() +=
                                &format!("{line}\n")
                        }
                    }
                }
            }
            _ => {
                let first = text.lines().next().unwrap_or_default();
                let name =
                    first.strip_prefix("# ").or(first.strip_prefix("// ")).filter(|name| !name.contains(' '));
                self.files.push((name.map(str::to_owned), text.clone()));
            }
        }
    }
}
