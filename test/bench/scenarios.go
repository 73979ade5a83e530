package main

// scenario is a script that a trial runs for each contender.
type scenario struct {
	part, name string
	size       int
	about      string
	field      field
	run        func(*trial)
}

// field says which contenders can run a scenario.
type field int

const (
	controllers field = iota
	withFloor
	headwayOnly
)

var scenarios = []scenario{
	{"fleet", "install", 200, "install, upgrade and recheck small releases, ten to a namespace", withFloor, fleet},
	{"fleet", "periodic", 20, "rechecks on the interval", controllers, periodic},
	{"charts", "public", 0, "install and upgrade the charts in -charts, not waited for", controllers, publicCharts},

	{"waits", "hook-secret", 500, "an upgrade with a hook Secret, alone and beside Secrets of 300 KiB", controllers, hookSecret},
	{"waits", "stuck", 40, "a healthy release behind stuck ones", controllers, behindStuck},
	{"waits", "corrected", 1, "a bad image corrected during its wait", controllers, correctedImage},
	{"waits", "causes", 7, "seven ordinary breakages, until the status names each cause", controllers, causes},
	{"waits", "late-secret", 1, "a Secret supplied after the timeout", controllers, lateSecret},
	{"waits", "chain", 10, "a chain of dependent releases", controllers, chain},

	{"sources", "source-return", 1, "a release that waits for its source", controllers, sourceReturn},
	{"sources", "large-index", 20, "releases from a 25 MB index", controllers, largeIndex},

	{"size", "objects", 1000, "one release of many objects, and of a tenth as many", controllers, bulk("objects")},
	{"size", "hooks", 100, "one release of many hooks, and of a tenth as many", controllers, bulk("hooks")},

	{"paths", "oci", 50, "releases from an OCIRepository", controllers, fromOCI},
	{"paths", "impersonation", 50, "releases that run as a ServiceAccount", controllers, impersonated},
	{"paths", "post-render", 50, "releases with a Kustomize patch", controllers, postRendered},
	{"paths", "drift", 50, "drift checks, clean and with a correction", controllers, drift},
	{"paths", "applications", 50, "Applications of one definition", headwayOnly, applications},

	{"cli", "verbs", 1000, "each verb that works with the controller, in a large fleet", headwayOnly, controllerVerbs},
	{"cli", "pipeline", 500, "upgrade, rollback and uninstall against helm, beside Secrets of 300 KiB", headwayOnly, pipelineVerbs},

	{"scale", "large-fleet", 2000, "install a large fleet, then restart the controller", withFloor, largeFleet},
	{"scale", "blocked", 1000, "many releases blocked at once", controllers, manyBlocked},
}

func (s scenario) isNamed(name string) bool { return name == s.name || name == s.part || name == "all" }

func (s scenario) admits(c contender) bool {
	switch c.name {
	case headway:
		return true
	case floor:
		return s.field == withFloor
	default:
		return s.field != headwayOnly
	}
}
