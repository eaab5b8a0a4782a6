//! Takes the sandbox's flags, and changes its settings.

use std::path::{self, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use offshoot_history::Settings;
use offshoot_sandbox::Backend;

use crate::input::bytes;

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Sandbox")]
pub struct SandboxArgs {
    /// What confines commands [default: docker with --image, else overlay]
    #[arg(long = "sandbox", value_name = "B", value_parser = backend(), ignore_case = true)]
    pub backend: Option<Backend>,
    /// Run commands in this container image
    #[arg(long)]
    pub image: Option<String>,
    /// Let commands use the network
    #[arg(long)]
    pub network: bool,
    /// Let commands see this path too
    #[arg(long, value_name = "PATH")]
    pub expose: Vec<PathBuf>,
    /// Pass this environment variable to commands
    #[arg(long, value_name = "NAME")]
    pub env: Vec<String>,
    /// A command to run once, with network, below every attempt
    #[arg(long, value_name = "CMD")]
    pub setup: Option<String>,
    /// The most memory for one attempt's commands, such as 4G or 512M [default: half of the machine's]
    #[arg(long, value_name = "SIZE", value_parser = bytes, hide_short_help = true)]
    pub memory: Option<u64>,
    /// The most processors for one attempt's container
    #[arg(long, value_name = "N", value_parser = processors, hide_short_help = true)]
    pub cpus: Option<f64>,
    /// Seconds for a command when the model names no limit [default: 120]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..=86_400))]
    pub command_timeout: Option<u64>,
}

impl SandboxArgs {
    pub fn apply(&self, settings: &mut Settings) -> Result<()> {
        settings.command_timeout_seconds = self.command_timeout.unwrap_or(settings.command_timeout_seconds);
        let options = &mut settings.sandbox;
        options.backend = self.backend.or(options.backend);
        options.image = self.image.clone().or(options.image.take());
        options.setup = self.setup.clone().or(options.setup.take());
        options.limits.memory_bytes = self.memory.or(options.limits.memory_bytes);
        options.limits.cpus = self.cpus.or(options.limits.cpus);
        options.network |= self.network;
        options.env.extend_from_slice(&self.env);
        for exposed in &self.expose {
            options.expose.push(path::absolute(exposed).context("--expose needs a path")?);
        }
        Ok(())
    }
}

fn backend() -> impl TypedValueParser<Value = Backend> {
    PossibleValuesParser::new(["overlay", "docker", "none"]).try_map(|name| name.parse::<Backend>())
}

fn processors(number: &str) -> Result<f64, &'static str> {
    let number = number.trim().parse().ok();
    number.filter(|number: &f64| (0.01..1e6).contains(number)).ok_or("give a number such as 2 or 0.5")
}
