//! The services that a model needs to read patches. They include no sandbox, so they can exist without a repository.

use std::sync::Arc;

use offshoot_history::store::Store;
use offshoot_history::{Settings, Tree};
use offshoot_syntax::CodeGraph;

use super::{Connections, Journal, Memos, Models, Services, Workers};
use crate::error::Result;
use crate::prompt::Prompts;

/// The part of a run's services that a review uses.
#[derive(Clone, Copy)]
pub struct ReadingServices<'a> {
    /// What the user decided.
    pub settings: &'a Settings,
    /// Stores the reviews and their cost.
    pub journal: &'a Journal,
    pub(crate) models: &'a Models,
    pub(crate) prompts: &'a Prompts,
    pub(crate) workers: Workers,
    /// `None` where there is only the text of the patches.
    pub(crate) graph: Option<&'a CodeGraph>,
}

impl Services {
    pub(crate) fn reading(&self) -> ReadingServices<'_> {
        let Services { settings, journal, models, prompts, workers, graph, .. } = self;
        ReadingServices { settings, journal, models, prompts, workers: *workers, graph: Some(graph) }
    }
}

/// Services that belong to no run, for scoring reviews of patches that were made elsewhere.
pub struct DetachedServices {
    settings: Arc<Settings>,
    journal: Arc<Journal>,
    models: Models,
    prompts: Prompts,
    graph: Option<CodeGraph>,
}

impl DetachedServices {
    /// Keeps its journal in `store`, which the caller deletes afterwards. `graph` is the code that the patches change.
    pub fn open(store: &Store, settings: Settings, graph: Option<CodeGraph>) -> Result<DetachedServices> {
        let (connections, stored, settings) = (Connections::open(&settings)?, store.create()?, Arc::new(settings));
        let tree = Tree { settings: Arc::clone(&settings), ..Tree::default() };
        let journal = Arc::new(Journal::new(stored.clone(), stored.create_database()?, tree, Box::new(|_, _, _| {})));
        let memos = Arc::new(Memos::new(Arc::clone(&journal)));
        let models = Models::new(connections, Arc::clone(&journal), memos, false);
        Ok(DetachedServices { prompts: Prompts(settings.prompts.clone()), settings, journal, models, graph })
    }

    /// As a review takes them.
    pub fn reading(&self) -> ReadingServices<'_> {
        let DetachedServices { settings, journal, models, prompts, graph } = self;
        ReadingServices { settings, journal, models, prompts, workers: Workers(settings.jobs), graph: graph.as_ref() }
    }
}
