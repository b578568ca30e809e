//! `klamm learn`
//!
//! A lesson acts on a [`Stage`], which turns what happens there into frames and [`Beat`]s. An
//! [`Audience`] shows those, and cannot tell whether they come from a stage or from a recording.

mod audience;
mod beat;
mod cluster;
mod lessons;
mod stage;
mod terminal;
mod wiretap;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::json;

use crate::failure::Result;
use crate::globals::Globals;
use crate::interrupt::Interrupt;
use crate::traffic::recording;
use crate::ui::{self, Rows};
use audience::Audience;
use beat::{Beat, Conclusion, Question};
use cluster::Cluster;
use lessons::{LESSONS, Lesson};
use stage::Stage;

const EXAMPLES: &str = "\
Examples:
  klamm learn                                The lessons, in the order to take them
  klamm learn markers                        On a sandbox broker, which is removed afterwards
  klamm learn zombies -b localhost:9092      On your cluster, with topics that it removes
  klamm learn isolation --html lesson.html   Also as a sequence diagram

Where no broker can be started, a lesson plays a recording of a real run.";

/// Far longer than any lesson takes on a cluster that works.
const PATIENCE: Duration = Duration::from_secs(90);

/// Short lessons that run real traffic and explain it
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct LearnArgs {
    /// The lesson [default: list them]
    #[arg(value_parser = lesson_name(), hide_possible_values = true)]
    lesson: Option<&'static Lesson>,
    /// Also draw the lesson on a web page
    #[arg(long, value_name = "FILE", requires = "lesson")]
    html: Option<PathBuf>,
    /// Play the recording of a real run, which needs no broker
    #[arg(long, requires = "lesson")]
    replay: bool,
    /// Also write this run to a file, which klamm decode reads
    #[arg(long, value_name = "FILE", requires = "lesson", conflicts_with = "replay")]
    record: Option<PathBuf>,
}

fn lesson_name() -> impl TypedValueParser<Value = &'static Lesson> {
    PossibleValuesParser::new(LESSONS.iter().map(|lesson| lesson.name))
        .try_map(|name| LESSONS.iter().find(|lesson| lesson.name == name).ok_or("no such lesson"))
}

impl LearnArgs {
    pub(crate) async fn run(self, globals: &Globals) -> Result {
        let Some(lesson) = self.lesson else { return list(globals.json) };
        if globals.verbose == 0 {
            ui::mute_log();
        }
        let interrupt = Interrupt::catch()?;
        let cluster = interrupt.unless(self.cluster(globals)).await.context("interrupted")??;
        let mut audience = Audience::new(globals.json, self.html);
        let Some(cluster) = cluster else { return replay(lesson, &mut audience) };
        if let Some(path) = &self.record {
            audience.record_to(path)?;
        }
        let mut stage = Stage::open(cluster, audience).await?;
        let taught = interrupt.unless(teach(lesson, &mut stage)).await.context("interrupted");
        // The proxy is still up, so clients that were cut short can abort and leave their groups.
        let cleaned = stage.cluster.clean_up().await;
        taught?.and(cleaned)
    }

    /// `None` if the recording is to be played.
    async fn cluster(&self, globals: &Globals) -> Result<Option<Cluster>> {
        if self.replay {
            return Ok(None);
        }
        if globals.names_a_cluster() {
            return Cluster::given(globals).await.map(Some);
        }
        match Cluster::sandbox(globals).await {
            // An error of the client is about a setting, and not about the broker.
            Err(error) if self.record.is_none() && !error.is::<klamm::Error>() => {
                ui::warning(format_args!("playing a recording, as no broker starts: {error:#}"));
                Ok(None)
            }
            started => started.map(Some),
        }
    }
}

fn list(json: bool) -> Result {
    let lessons = LESSONS.iter().map(|Lesson { name, question, source, .. }| {
        json!({ "lesson": name, "question": question, "source": source })
    });
    Rows::new(&[("LESSON", "lesson"), ("QUESTION", "question")], lessons).print(json, "")
}

async fn teach(lesson: &Lesson, stage: &mut Stage) -> Result {
    stage.ask(lesson.question)?;
    let answer = tokio::time::timeout(PATIENCE, (lesson.run)(stage)).await;
    let answer = answer.map_err(|_| anyhow!("the lesson did not end within {PATIENCE:?}"))??;
    stage.tell(Beat::Answer(Conclusion { source: lesson.source.into(), ..answer }))?;
    stage.audience.finish()
}

fn replay(lesson: &Lesson, audience: &mut Audience) -> Result {
    let mut lines = lesson.recording.lines().map(str::as_bytes);
    recording::check_version(lines.next().unwrap_or_default())?;
    for line in lines {
        if let Some(event) = recording::parse(line)? {
            audience.see(event)?;
            continue;
        }
        audience.hear(&match serde_json::from_slice(line)? {
            Beat::Question(question) => Beat::Question(Question { replay: true, ..question }),
            // The file may have moved since.
            Beat::Answer(answer) => {
                Beat::Answer(Conclusion { source: lesson.source.into(), ..answer })
            }
            beat => beat,
        })?;
    }
    audience.finish()
}
