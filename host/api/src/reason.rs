//! The reasons that conditions and Events carry.

use std::fmt;

/// Declares [`Reason`] from its names, so that a variant and its text cannot drift apart.
macro_rules! reasons {
    ($($name:ident)*) => {
        /// Why an object is in its state. A variant prints as its own name, and users match on that
        /// text, so a released variant is never renamed. The manual explains each with its resource.
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        pub enum Reason {
            $($name,)*
            /// A reason that a plugin or another controller chose. Make one with [`Reason::from`].
            Other(OtherReason),
        }

        impl Reason {
            pub fn as_str(&self) -> &str {
                match self {
                    $(Self::$name => stringify!($name),)*
                    Self::Other(other) => &other.0,
                }
            }
        }

        impl From<&str> for Reason {
            fn from(text: &str) -> Self {
                match text {
                    $(stringify!($name) => Self::$name,)*
                    other => Self::Other(OtherReason(other.into())),
                }
            }
        }
    };
}

reasons! {
    // Any resource.
    ApiError Forbidden NotFound NotServed Unreadable Panic InvalidKubeconfig
    ClaimsAtRisk ClaimsUnchecked

    // A call to a plugin that gave no usable answer.
    PluginError Trap OutOfFuel Timeout OutOfMemory AnswerTooLarge AnswerRejected

    // DecisionPolicy.
    Active Answered BuiltIn Canary CopyKept DigestMismatch GateFailed InvalidLimits InvalidPlugin
    InvalidPublicKey InvalidReference InvalidSettings NotLoaded NotVerified PathOutsidePluginDir
    PluginTooLarge PluginUnavailable PolicyNotLoaded PolicyRequired ReferenceUnreadable RolledBack
    Shadow SignatureInvalid Signed Started TooLargeForConfigMap TrialInterrupted TrialNotRecorded
    UnknownDecision UnknownImport WrongDecision InvalidMetric MetricUnavailable Outranked
    CompileTimeout CompileOutOfMemory CompileFailed

    // StorageMigration.
    Cancelled Decided FieldLoss Migrated MigrationFailed MigrationRunning MigrationSucceeded
    NotMigratable NotPromoted ObjectsRefused Paused PausedByPlugin Promoted Queued Restarted Retrying
    Rewriting Settling UnknownResource WaitingForResource WaitingForUpstream NeedsMigration

    // BatchRollout.
    Aborted AbortedByPlugin AppliedWithoutPods AwaitingApproval BatchReleased BlockedByPod Claimed
    ClaimedByAnother ControlledByOwner Failed Held Holding NoneEscaped NotFailed NotPaused
    OnDeleteStrategy PartitionLeft PluginWaits PodDeleted PodsEscaped ProgressDeadlineExceeded
    Released RevisionStarted RollbackUnavailable RolledOut RollingBack Scaling TakingHold Unblocked
    Updating WaitingForAvailability WaitingForStatefulSet
    Approved CheckFailed Checking ConfigMapsMissing CrdOutdated HookFailed HookUnavailable
    RunningHook BlockedByBudget BudgetNeverAllows EvictionRefused MostPodsSkipped NeedsOnDelete
    NodesLost OrderIgnored PodEvicted PodsSkipped WaitingForDaemonSet

    // The health of a workload or another object, in a StatusRollup or a StorageDriver.
    AsExpected CrashLoopBackOff Deploying GenerationNotObserved NoConditions NoData NoPodsAvailable
    RolloutHung FieldDiffers FieldMatches JobFailed JobNotComplete NoAddress NotReady

    // StatusRollup.
    MirrorTaken MirrorUnreachable NotWritable NothingToPrune OwnsListedObject Pruned Synced
    Terminating VersionPending VersionReached

    // StorageDriver.
    FactsUnreadable ForeignDriver ImmutableField InUse Installing InvalidManifest KindNotServed
    Hold ManifestsMissing NoManifests Removed ReplacementNotReady Skip Unmanaged HandEdited

    // Standby.
    Activated AnotherSource Conflict DestinationIsSource Invalid InventoryChanged InventoryUnreadable
    NamespaceMissing NestedTooDeeply TooLarge WriteFailed PatchFailed TemplateUnknown
    NamespaceEmptied NamespaceReplaced PodRefused PrerequisiteMissing SiteIsLive
    LeftRunning NotWritten OlderTemplate Unchecked
}

/// Text that is the name of no other [`Reason`]. The field is private so that this stays true, and
/// two reasons are equal exactly when they print alike.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct OtherReason(String);

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reason_that_is_read_back_from_a_status_is_the_one_that_was_written() {
        assert_eq!(Reason::BlockedByPod.to_string(), "BlockedByPod");
        assert_eq!(Reason::from("BlockedByPod"), Reason::BlockedByPod);
        for text in ["OutsideWindow", "blockedbypod", ""] {
            let reason = Reason::from(text);
            assert!(matches!(reason, Reason::Other(_)));
            assert_eq!(reason.as_str(), text);
        }
    }
}
