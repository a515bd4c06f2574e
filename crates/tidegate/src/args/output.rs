#[derive(clap::Args, Clone, Copy)]
pub struct OutputArgs {
    /// How to print the result; json is always one object
    #[arg(short, long, env = "TIDEGATE_OUTPUT", value_enum, ignore_case = true, default_value_t)]
    pub output: Output,
}

#[derive(clap::ValueEnum, Clone, Copy, Default, PartialEq, Eq)]
pub enum Output {
    #[default]
    Text,
    Json,
}
