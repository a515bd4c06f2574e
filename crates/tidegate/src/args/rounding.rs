use tidegate_core::rule::Rounding;

#[derive(clap::Args, Clone)]
pub struct RoundingArgs {
    /// How a part of a pod is rounded, in rules that do not say; down matches a script that divides whole numbers
    #[arg(long, env = "TIDEGATE_ROUNDING", value_enum, ignore_case = true, default_value_t)]
    rounding: Direction,
}

#[derive(clap::ValueEnum, Clone, Copy, Default)]
enum Direction {
    #[default]
    Up,
    Down,
}

impl RoundingArgs {
    pub fn rounding(&self) -> Rounding {
        match self.rounding {
            Direction::Up => Rounding::Up,
            Direction::Down => Rounding::Down,
        }
    }
}
