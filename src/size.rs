//! `relink size`: where a program's bytes went, why one is there, and what grew.

use crate::report;
use anyhow::{Context, Result};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use relink_diagnostic::{Diagnostic, Renderer};
use relink_size::output::{html, json, text};
use relink_size::{Account, Budget, Input, Report, Verdict, View, Why};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

const COULD_NOT_MEASURE: u8 = 2;

#[derive(clap::Args)]
#[command(
    after_help = "Exits with 0, with 1 if a budget is exceeded, and with 2 if the file could not be measured."
)]
pub struct Arguments {
    /// An ELF program, shared library or object, from any linker
    file: PathBuf,
    /// Show what has changed since this earlier build
    #[arg(long, value_name = "OLD")]
    against: Option<PathBuf>,
    /// Show what keeps a symbol in the program, and what cutting it would free
    #[arg(long, value_name = "SYMBOL", conflicts_with_all = ["against", "by", "budget", "html"])]
    why: Option<String>,
    /// The views to show, separated by commas [default: all]
    #[arg(long, value_name = "VIEW", value_delimiter = ',', value_parser = view_parser())]
    by: Vec<View>,
    /// How many rows of each view to show; 0 shows all
    #[arg(long, value_name = "N", default_value_t = 10, conflicts_with = "json")]
    top: usize,
    /// Fail above a limit, such as FLASH=60K or RAM=90%, or with --against FLASH=+512
    #[arg(long, value_name = "REGION=LIMIT")]
    budget: Vec<Budget>,
    /// The link's map [default: FILE.map, or FILE with its extension changed to .map, if that matches]
    #[arg(long, value_name = "MAP")]
    map: Option<PathBuf>,
    /// Use no map, even if one lies beside the file
    #[arg(long, conflicts_with = "map")]
    no_map: bool,
    /// Take the regions from this linker script's MEMORY
    #[arg(long, short = 'T', value_name = "SCRIPT")]
    script: Option<PathBuf>,
    /// Print JSON, with every row
    #[arg(long)]
    json: bool,
    /// Also write a treemap, as one HTML file
    #[arg(long, value_name = "PAGE", conflicts_with = "against")]
    html: Option<PathBuf>,
}

fn view_parser() -> impl TypedValueParser<Value = View> {
    PossibleValuesParser::new(View::ALL.map(View::name))
        .try_map(|name| View::ALL.into_iter().find(|view| view.name() == name).ok_or("no such view"))
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    Ok(measure(&arguments).unwrap_or_else(|error| report::failure(&error, COULD_NOT_MEASURE)))
}

impl Arguments {
    fn open(&self, path: &Path, map: Option<&Path>) -> Result<Input> {
        let mut input = Input::open(path)?;
        match map {
            Some(map) => input.use_map(map)?,
            None if self.no_map => {}
            None => input.find_map(),
        }
        if let Some(script) = &self.script {
            input.use_script(script)?;
        }
        Ok(input)
    }
}

fn measure(arguments: &Arguments) -> Result<ExitCode> {
    let mut input = arguments.open(&arguments.file, arguments.map.as_deref())?;
    let mut old = arguments.against.as_deref().map(|old| arguments.open(old, None)).transpose()?;
    if let Some(old) = &mut old {
        input.align_with(old);
    }
    let (account, old) = (Account::new(&input), old.as_ref().map(Account::new));
    let out = &mut BufWriter::new(io::stdout().lock());
    if let Some(symbol) = &arguments.why {
        let why = Why::new(&account, symbol)?;
        if arguments.json { json::why(out, &why) } else { text::why(out, &why, arguments.top) }?;
        out.flush()?;
        return Ok(ExitCode::SUCCESS);
    }

    let report = Report::new(&account, old.as_ref());
    let verdicts =
        arguments.budget.iter().map(|budget| budget.judge(&report)).collect::<Result<Vec<_>, _>>()?;
    if let Some(page) = &arguments.html {
        let is_input = same_file::is_same_file(page, &arguments.file).unwrap_or(false);
        anyhow::ensure!(
            !is_input,
            "{}: the treemap would replace the file that it describes",
            page.display()
        );
        std::fs::write(page, html::page(&report)?)
            .with_context(|| format!("cannot write {}", page.display()))?;
    }
    let views: Vec<_> =
        View::ALL.into_iter().filter(|view| arguments.by.is_empty() || arguments.by.contains(view)).collect();
    let printed = if arguments.json {
        json::report(out, &report, &views, &verdicts)
    } else {
        text::report(out, &report, &views, arguments.top)
    };
    // A reader that has seen enough must not make a broken budget pass.
    printed
        .and_then(|()| out.flush())
        .or_else(|error| if error.kind() == ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })?;
    let broken: Vec<_> = verdicts.iter().filter(|verdict| verdict.excess() > 0).map(over_budget).collect();
    Renderer::default().print(&broken);
    Ok(ExitCode::from(u8::from(!broken.is_empty())))
}

fn over_budget(verdict: &Verdict) -> Diagnostic {
    let [amount, excess, limit] =
        [verdict.amount.unsigned_abs(), verdict.excess(), verdict.limit].map(text::number);
    let verb = if verdict.is_growth { "grew by" } else { "holds" };
    Diagnostic::error(format!(
        "{} {verb} {amount} bytes, which is {excess} over its budget of {limit}",
        verdict.column
    ))
}
