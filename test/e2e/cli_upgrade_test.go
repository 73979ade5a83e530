package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headwaycd/headway/test/cluster/proxy"
	"github.com/headwaycd/headway/test/rig"
)

const deployApp = "upgrade --install app " + appChart + " "

func TestHelmAndHeadwayTakeTurnsOnARelease(t *testing.T) {
	for _, serverSide := range []string{"true", "false"} {
		t.Run("server-side "+serverSide, func(t *testing.T) {
			sh := newStage(t).shell()
			sh.helm("install", "app", appChart, "--set=message=one", "--server-side="+serverSide)
			sh.run(deployApp+"--wait --set=message=two,hooks.up.events=pre-upgrade").want(0, "STATUS: deployed", "REVISION: 2", "pre-hooks: Job app-up: done")
			sh.wantMessage("app", "two")
			sh.helm("upgrade", "app", appChart, "--set=message=three")
			sh.run("rollback app --wait").want(0, "revision 4")
			sh.wantMessage("app", "two")
			sh.helm("rollback", "app", "1")
			sh.run(deployApp + "--history-max=3 --description=mine -l team=a").want(0)
			sh.wantMessage("app", "one") // Without values, the current ones stay.
			sh.wantHistory("app", "4:superseded 5:superseded 6:deployed")
			if listed := sh.helm("list", "-l", "team=a", "-q"); listed != "app\n" {
				t.Errorf("helm list finds %q by the label", listed)
			}
			var ours, theirs []map[string]any
			sh.must(json.Unmarshal([]byte(sh.run("history app -o json").want(0, "mine").output()), &ours))
			sh.must(json.Unmarshal([]byte(sh.helm("history", "app", "-o", "json")), &theirs))
			for _, entry := range theirs {
				delete(entry, "rollback_revision")
			}
			if !reflect.DeepEqual(ours, theirs) {
				t.Errorf("the history is %v, and helm's is %v", ours, theirs)
			}
			sh.run("uninstall app --wait --keep-history").want(0)
			sh.wantMessage("app", "")
			sh.run(deployApp).want(0, "Install of", "REVISION: 7")
			sh.wantMessage("app", "hello")
			sh.helm("uninstall", "app")
			sh.run("uninstall app").want(2, "not found")
			sh.run("uninstall app --ignore-not-found").want(0)
			sh.run("upgrade app "+appChart).want(2, "--install")
		})
	}
}

func TestValuesComeOutAsHelmsDo(t *testing.T) {
	sh := newStage(t).shell()
	args := []string{
		"--set", "image=,list={a,b},n.m=1", "--set-string", "s=007", "--set-json", `j={"k":[1,null]}`, "--set-literal", "l=a,b=c",
		"--set-file", "f=" + sh.file("text", "two\nlines\n"),
	}
	for i, content := range []string{
		"\ufeffbom: 1\n", "crlf: |\r\n  a\r\n  b\r\n", "", "# only\n# comments\n", "base: &b {x: 1}\nmerged: {<<: *b, z: 2}\n",
		"first: 1\n---\nsecond: 2\n---\n", `{"json": {"big": 12345678901}}`,
	} {
		args = append(args, "-f", sh.file(fmt.Sprint(i), content))
	}
	for _, step := range [][]string{args, {}, {"--reuse-values", "--set=n.o=2,s=null"}, {"--reset-then-reuse-values", "--set=p=1"}, {"--set=image="}, {"--reset-values"}} {
		sh.helm(append([]string{"upgrade", "--install", "theirs", appChart}, step...)...)
		sh.run(deployApp, step...).want(0)
		ours, _ := sh.revision("app", len(sh.records("app"))).Values()
		theirs, _ := sh.revision("theirs", len(sh.records("theirs"))).Values()
		if !reflect.DeepEqual(ours, theirs) {
			t.Errorf("with %v the values are\n%v, and helm's are\n%v", step, ours, theirs)
		}
	}
	broken := sh.file("broken.yaml", "a: 1\n---\nb: 2\nc: d: e\n")
	sh.run(deployApp+"-f", broken).want(2, broken+": line 4: ")
}

func TestChartsComeFromWhereHelmFindsThem(t *testing.T) {
	sh := newStage(t).shell()
	archive, err := rig.Pack(os.DirFS(appChart))
	sh.must(err)
	sh.env = append(sh.env, "HELM_REPOSITORY_CONFIG="+sh.file("repositories.yaml", "repositories: [{name: mine, url: "+charts.URL()+"}]"))
	for i, chart := range []string{
		sh.file("app.tgz", string(archive)), "app --version=1.x --repo " + charts.URL(), "mine/app --version 1.0.0", charts.OCIURL() + "/app --version 1.0.0 --plain-http",
	} {
		sh.run(fmt.Sprintf("upgrade -i app-%d %s --set=image=", i, chart)).want(0, "STATUS: deployed")
	}
	sh.run("upgrade -i app mine/app --version 9.9.9").want(2, "9.9.9")
	sh.run("upgrade -i app other/app").want(2, `no repository "other"`)
	sh.run("upgrade -i app ./nowhere").want(2, "no such file")
	sh.run("upgrade -i app-0 "+appChart+" --create-namespace -n "+sh.ns+"-new").want(0, "NAMESPACE: "+sh.ns+"-new")
}

func TestADryRunWritesNothing(t *testing.T) {
	s := newStage(t)
	meter := local.Proxy(t)
	s.shell().run(deployApp).want(0)
	s.shell().run(deployApp).want(0)
	sh := s.shell().through(meter.KubeconfigPath())
	values := sh.file("values.yaml", `objects: {s: "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {k: hunter22}}"}`+"\nmessage: next")
	sh.run(deployApp+"--dry-run --hide-secret -f", values).want(0, `message: "next"`, "REVISION: 3", "HIDDEN").without("hunter22")
	sh.run("rollback app --dry-run").want(0, "to revision 1")
	sh.run("rollback app 7").want(2, "no revision 7")
	sh.run("uninstall app --dry-run").want(0, "would be")
	s.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: taken}}`)
	sh.run("upgrade --install taken "+appChart+" --dry-run=server").want(1, "OwnedByAnother")
	sh.run(deployApp+"--dry-run -f", sh.file("values.yaml", `objects: {w: "{apiVersion: absent.test/v1, kind: Widget, metadata: {name: w}}"}`)).want(1, "KindNotServed")
	if writes := meter.Snapshot().Writes().Where(func(r proxy.Request) bool { return !r.DryRun }); len(writes) > 0 {
		t.Errorf("dry runs wrote:\n%s", writes)
	}
}

func TestADeployReadsLittleInACrowdedNamespace(t *testing.T) {
	s := newStage(t)
	for i := range 10 {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("crowd-", i)}, Data: map[string][]byte{"k": make([]byte, 300<<10)}}
		_, err := local.Clientset().CoreV1().Secrets(s.ns).Create(t.Context(), secret, metav1.CreateOptions{})
		s.must(err)
	}
	meter := local.Proxy(t)
	values := s.file("values.yaml", `objects: {s: "{apiVersion: v1, kind: Secret, metadata: {name: own, annotations: {helm.sh/hook: pre-install}}}"}`)
	s.shell().through(meter.KubeconfigPath()).run(deployApp+"--wait --set=image=sim.test/start-1s -f", values).want(0)
	// Discovery grows with the kinds that other tests define.
	own := meter.Snapshot().Where(func(r proxy.Request) bool { return r.Resource != "" })
	if read := own.Total().Received; read > 64<<10 {
		t.Errorf("it read %d bytes:\n%s", read, own)
	}
}

func TestAFailureNamesItsCauseAndATerminalOneStopsAtOnce(t *testing.T) {
	sh := newStage(t).shell()
	sh.run(deployApp+"--wait --timeout=1h --set=image=Not//Valid").want(3, "ImageNameInvalid", "What to do:")
	sh.run(deployApp+"--set-literal", `objects.x={{ fail "bell\a and \x1b[2J" }}`).want(3, "RenderFailed", "bell").without("\a", "\x1b")
	sh.start(deployApp+"--wait --timeout=1h --set=image=sim.test/absent:cli").says("blocked: ").says("ImageNotFound").
		signal(os.Interrupt).want(1, "interrupted", "Cause: ImageNotFound")
	sh.wantHistory("app", "1:failed 2:failed")
	sh.run("why app").want(1, "Helm release", "Deployment "+sh.ns+"/app", "ImageNotFound", "Last events of the Pod:", "What to do")
}

func TestRollbackOnFailureUndoesOnlyWhatItShould(t *testing.T) {
	sh := newStage(t).shell()
	const failing = "--timeout=1s --set=message=bad,image=sim.test/hold "
	sh.run(deployApp+failing+"--atomic --set=hooks.x.events=post-install,hooks.x.image=sim.test/exit-1,image= --timeout=1h").want(1, "has been uninstalled")
	sh.wantHistory("app", "")
	sh.run(deployApp+failing+"--wait").want(1, "timed out after 1s")
	sh.run(deployApp+failing+"--atomic").want(1, "left as it is")
	sh.wantHistory("app", "1:failed")

	sh.run(deployApp + "--set=image=").want(0)
	sh.start(deployApp+failing+"--rollback-on-failure --timeout=1h").says("wait: under way").signal(os.Interrupt).want(1, "rolled back to revision 2")
	sh.wantHistory("app", "1:failed 2:superseded 3:failed 4:deployed")
	sh.wantMessage("app", "hello")
}

func TestAnEditedFolderIsNotTakenForTheFailedRevision(t *testing.T) {
	sh := newStage(t).shell()
	folder := filepath.Join(t.TempDir(), "chart")
	sh.must(os.CopyFS(folder, os.DirFS(appChart)))
	line := "upgrade -i app " + folder + " --set=image=,hooks.x.events=post-install,hooks.x.image=sim.test/crash-2"
	sh.run(line).want(1, "post-install hook")
	sh.run(line).want(1, "Resuming")
	sh.wantHistory("app", "1:failed")
	template := filepath.Join(folder, "templates", "app.yaml")
	text, err := os.ReadFile(template)
	sh.must(err)
	sh.must(os.WriteFile(template, []byte(strings.Replace(string(text), "quote .Values.message", `quote "edited"`, 1)), 0o600))
	sh.run(line).want(0)
	sh.wantHistory("app", "1:failed 2:deployed")
	sh.wantMessage("app", "edited")
}
