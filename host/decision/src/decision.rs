//! The trait that holds all that is particular to one decision.

use std::fmt::Debug;

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{Context, DecisionKind, Explanation, Violation};

/// Plain data with a JSON form.
pub trait Message:
    Clone + Debug + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static
{
}

impl<T> Message for T where
    T: Clone + Debug + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static
{
}

/// A question that the host asks plugins: its request, its answer and the rules for that answer.
///
/// Policies, the engine, the journal and the commands are written once against this trait.
pub trait Decision: Clone + Debug + Send + Sync + 'static {
    /// This decision as a value, for code that chooses one at run time.
    const KIND: DecisionKind;
    /// The name of the built-in plugin that decides where no policy matches.
    const DEFAULT_PLUGIN: &'static str = "";
    /// The kind of the custom resource that is decided about, such as `BatchRollout`.
    const SUBJECT_KIND: &'static str = "";
    /// A shorter name that commands accept for that kind, such as `rollout`.
    const SUBJECT_SHORT_NAME: &'static str = "";
    /// Whether one request covers every subject in the cluster, instead of a single one.
    ///
    /// Such a decision also implements [`Self::decides_about`] and [`Self::effect_on`].
    const IS_CLUSTER_WIDE: bool = false;
    /// Whether its policies can be guards.
    ///
    /// Such a decision also implements [`Self::hold_back`] and [`Self::verdict_on`].
    const TAKES_GUARDS: bool = false;
    /// The JSON names of the answer's lists whose order means nothing to the host.
    const UNORDERED_LISTS: &'static [&'static str] = &[];
    /// The JSON names of the answer's lists of objects, each with the field that identifies an item.
    ///
    /// A case file matches their items by that field, and may leave items out.
    const KEYED_LISTS: &'static [(&'static str, &'static str)] = &[];
    /// The keys of `why.extra` that the host acts on. Each value is JSON.
    const EXTRA_OUTPUTS: &'static [&'static str] = &[];
    /// JSON Pointers to the parts of a request that change as its subject makes progress.
    ///
    /// Of records in a row that differ only in these, the journal's older history keeps the last.
    const PROGRESS_FIELDS: &'static [&'static str] = &[];

    /// What the plugin is asked.
    type Request: Message;
    /// What the plugin answers.
    type Answer: Message;

    /// Returns the part of a request that all decisions share.
    fn context(request: &Self::Request) -> &Context;
    /// Returns the shared part of a request, to change it.
    fn context_mut(request: &mut Self::Request) -> &mut Context;
    /// Returns the part of an answer that all decisions share.
    fn why(answer: &Self::Answer) -> &Explanation;
    /// Returns the shared part of an answer, to change it.
    fn why_mut(answer: &mut Self::Answer) -> &mut Explanation;

    /// Applies this decision's own rules to an answer.
    ///
    /// [`Checked::new`](crate::Checked::new) adds the rules that all decisions share.
    fn check(request: &Self::Request, answer: &Self::Answer) -> Result<(), Violation>;

    /// Cuts whatever is legal but too long to publish. It runs after the check.
    fn trim(_answer: &mut Self::Answer) {}

    /// Removes the text that is only for people from the JSON form of an answer.
    ///
    /// Answers that differ only in such text count as the same. The caller takes care of `why`.
    fn remove_wording(_answer: &mut Value) {}

    /// Whether a cluster-wide request asks for a decision about the subject of this name.
    fn decides_about(_request: &Self::Request, _name: &str) -> bool {
        false
    }

    /// Says what a cluster-wide answer makes the subject of this name do, such as `waits`.
    fn effect_on(
        _request: &Self::Request,
        _answer: &Self::Answer,
        _name: &str,
    ) -> Option<&'static str> {
        None
    }

    /// Leaves out of a guard's request what is no longer in question, given the answer so far.
    fn narrow_for_guard(_request: &mut Self::Request, _so_far: Option<&Self::Answer>) {}

    /// Holds `answer` back as far as a guard's answer asks, and returns whether that changed it.
    fn hold_back(_answer: &mut Self::Answer, _guard: &Self::Answer) -> bool {
        false
    }

    /// Whether the answer fails its subject, so that a guard with no answer has nothing left to hold.
    fn is_abort(_answer: &Self::Answer) -> bool {
        false
    }

    /// Says in one word what a guard's answer is for the subject of this name, such as `wait`.
    fn verdict_on(_shown: &Self::Request, _answer: &Self::Answer, _name: &str) -> &'static str {
        ""
    }
}

/// Writes the part of a [`Decision`] that is the same for each one.
macro_rules! decision_basics {
    ($kind:ident) => {
        const KIND: $crate::DecisionKind = $crate::DecisionKind::$kind;
        type Request = Request;
        type Answer = Answer;

        fn context(request: &Request) -> &$crate::Context {
            &request.context
        }
        fn context_mut(request: &mut Request) -> &mut $crate::Context {
            &mut request.context
        }
        fn why(answer: &Answer) -> &$crate::Explanation {
            &answer.why
        }
        fn why_mut(answer: &mut Answer) -> &mut $crate::Explanation {
            &mut answer.why
        }
    };
}
pub(crate) use decision_basics;
