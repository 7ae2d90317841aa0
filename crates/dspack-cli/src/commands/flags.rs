//! The flags that the converter's table of options declares.

use std::path::PathBuf;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use dspack::OwnedValue;
use dspack_convert::{Form, OPTIONS, OptionSpec, Options, Section, formats};

/// The options that they set. `verify` has only the limits.
pub(super) struct Flags<const ONLY_LIMITS: bool>(pub Options);

impl<const ONLY_LIMITS: bool> Flags<ONLY_LIMITS> {
    fn declared() -> impl Iterator<Item = &'static OptionSpec> {
        OPTIONS.iter().filter(|option| !ONLY_LIMITS || option.section == Section::Limits)
    }
}

impl<const ONLY_LIMITS: bool> Args for Flags<ONLY_LIMITS> {
    fn augment_args(command: Command) -> Command {
        let mut options: Vec<_> = Self::declared().collect();
        options.sort_by_key(|option| option.section);
        command.args(options.into_iter().map(argument))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<const ONLY_LIMITS: bool> FromArgMatches for Flags<ONLY_LIMITS> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut flags = Self(Options::default());
        flags.update_from_arg_matches(matches).map(|()| flags)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        for option in Self::declared() {
            let flag = option.flag;
            let given = match option.form {
                Form::Switch => Some(OwnedValue::Bool(matches.get_flag(flag))),
                Form::Path(_) => {
                    matches.get_one::<PathBuf>(flag).map(|path| dspack_convert::path_value(path))
                }
                Form::Repeated(_) => matches
                    .get_many::<OwnedValue>(flag)
                    .map(|it| OwnedValue::List(it.cloned().collect())),
                _ => matches.get_one::<OwnedValue>(flag).cloned(),
            };
            let set = given.map_or(Ok(()), |given| option.set(&mut self.0, &given));
            set.map_err(|error| clap::Error::raw(clap::error::ErrorKind::InvalidValue, error))?;
        }
        Ok(())
    }
}

fn argument(option: &'static OptionSpec) -> Arg {
    let heading = match option.section {
        Section::Reading => "Reading the sources",
        Section::Table => "Reading CSV and TSV",
        Section::Packing => "Shaping the pack",
        Section::Large => "Large conversions",
        Section::Limits => "Limits on the sources",
    };
    // Tried here, so that the error names the flag and the value.
    let checked = move |text: &str| {
        let given = OwnedValue::Str(text.into());
        option.set(&mut Options::default(), &given).map(|()| given)
    };
    let arg = Arg::new(option.flag).long(option.flag).help(option.help).help_heading(heading);
    let arg = match option.form {
        Form::Switch => arg.action(ArgAction::SetTrue),
        Form::Text(name) | Form::Number(name) => arg.value_name(name).value_parser(checked),
        Form::Path(name) => arg.value_name(name).value_parser(clap::value_parser!(PathBuf)),
        Form::Repeated(name) => {
            arg.value_name(name).value_parser(checked).action(ArgAction::Append)
        }
        Form::Names => arg.value_name("A,B").value_parser(parse_names),
    };
    match option.flag {
        "from" => {
            let names = formats().iter().map(|it| PossibleValue::new(it.name).help(it.about));
            arg.value_parser(PossibleValuesParser::new(names).map(OwnedValue::Str))
        }
        "columns" => arg.value_delimiter(','),
        "null" => arg.allow_negative_numbers(true),
        _ => arg,
    }
}

fn parse_names(text: &str) -> Result<OwnedValue, &'static str> {
    if !text.starts_with('[') {
        return Ok(OwnedValue::List(
            text.split(',').map(|name| OwnedValue::Str(name.trim().into())).collect(),
        ));
    }
    let Ok(OwnedValue::List(items)) = dspack_convert::parse_json(text) else {
        return Err(r#"expected A,B or a JSON list such as ["A", "B"]"#);
    };
    if !items.iter().all(|item| matches!(item, OwnedValue::Str(_))) {
        return Err("each name in the list needs quotes");
    }
    Ok(OwnedValue::List(items))
}
