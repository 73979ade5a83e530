package v1alpha1

const (
	// RetryAnnotation set to RetryNever limits a HelmRelease, an Application, every Application of a definition
	// or every component of a Package to one attempt.
	RetryAnnotation = "headwaycd.io/retry"
	// RetryNever is the only value of RetryAnnotation that has a meaning.
	RetryNever = "never"

	// DefinitionLabel names the ApplicationDefinition behind a generated object.
	DefinitionLabel = "headwaycd.io/definition"
	// ApplicationLabel names the Application behind a HelmRelease. The HelmRelease's controller reference gives its kind.
	ApplicationLabel = "headwaycd.io/application"
	// PackageLabel names the Package behind a HelmRelease.
	PackageLabel = "headwaycd.io/package"

	// Finalizer keeps an object until what was generated from it is gone.
	Finalizer = "headwaycd.io/finalizer"
)

// BlockedCondition is true while something outside must change. Its reason is a cause code.
const BlockedCondition = "Blocked"

// The reasons that definitions, Applications and Packages give of their own.
const (
	// ReasonServed means that the definition's current spec is in force.
	ReasonServed = "Served"
	// ReasonInvalidSchema means that the schema cannot become a CRD.
	ReasonInvalidSchema = "InvalidSchema"
	// ReasonInvalidRelease means that a release is no valid HelmRelease spec.
	ReasonInvalidRelease = "InvalidRelease"
	// ReasonChartUnavailable means that the chart that holds the schema cannot be read yet.
	ReasonChartUnavailable = "ChartUnavailable"
	// ReasonNameConflict means that a name belongs to something that Headway did not make for this object.
	ReasonNameConflict = "NameConflict"
	// ReasonWouldUninstall means that a change is refused because it would uninstall a release.
	ReasonWouldUninstall = "WouldUninstall"
	// ReasonWouldPruneValues means that a schema is refused because it has no place for stored values.
	ReasonWouldPruneValues = "WouldPruneValues"
	// ReasonInUse means that a deleted definition stays until its last Application is gone.
	ReasonInUse = "InUse"
	// ReasonWriteRefused means that the API server refused an object that Headway generated.
	ReasonWriteRefused = "WriteRefused"
	// ReasonSuspended means that someone has suspended the HelmRelease.
	ReasonSuspended = "Suspended"
	// ReasonUninstalling means that the object is deleted and its releases are being removed.
	ReasonUninstalling = "Uninstalling"
	// ReasonInvalidDependency means that a Package's dependencies form a cycle or name no component.
	ReasonInvalidDependency = "InvalidDependency"
)
