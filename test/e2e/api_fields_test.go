package e2e

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"sigs.k8s.io/yaml"
)

// fieldsWithoutEffect are accepted and ignored. docs/switching.md says why.
var fieldsWithoutEffect = []string{"spec.install.replace", "spec.install.skipCRDs", "spec.persistentClient", "spec.rollback.recreate"}

func TestEveryFieldOfTheSpecIsExercisedOrListedAsHavingNoEffect(t *testing.T) {
	t.Parallel()
	used, fields := fieldsInTests(t), fieldsOf("spec", reflect.TypeFor[helmv2.HelmReleaseSpec]())
	for _, field := range fields {
		if !used[field] && !slices.Contains(fieldsWithoutEffect, field) {
			t.Errorf("no test gives %s to stage.release or stage.patch", field)
		}
	}
	page, err := os.ReadFile("../../docs/switching.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, field := range fieldsWithoutEffect {
		if !slices.Contains(fields, field) || !strings.Contains(string(page), "`"+field+"`") {
			t.Errorf("%s is not a field, or docs/switching.md does not list it", field)
		}
	}
}

// fieldsOf lists the leaves of a type's JSON form.
func fieldsOf(path string, of reflect.Type) (leaves []string) {
	for of.Kind() == reflect.Pointer || of.Kind() == reflect.Slice {
		of = of.Elem()
	}
	if _, encodesItself := of.MethodByName("MarshalJSON"); of.Kind() != reflect.Struct || encodesItself {
		return []string{path}
	}
	for field := range of.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		leaves = append(leaves, fieldsOf(strings.TrimSuffix(path+"."+name, "."), field.Type)...)
	}
	return leaves
}

// fieldsInTests reads the YAML that this package's code passes to stage.release and stage.patch.
// The takeover tests do not count, since there it is Flux that reads it.
func fieldsInTests(t *testing.T) map[string]bool {
	paths, err := filepath.Glob("*_test.go")
	if err != nil {
		t.Fatal(err)
	}
	used := map[string]bool{}
	for _, path := range slices.DeleteFunc(paths, func(path string) bool { return strings.HasPrefix(path, "takeover") }) {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			call, isCall := node.(*ast.CallExpr)
			if !isCall || len(call.Args) != 2 {
				continue
			}
			var value any
			method, isMethod := call.Fun.(*ast.SelectorExpr)
			if !isMethod || yaml.Unmarshal([]byte(strings.ReplaceAll(textOf(call.Args[1]), "\t", " ")), &value) != nil {
				continue
			}
			if root, applies := map[string]string{"release": "spec", "patch": ""}[method.Sel.Name]; applies {
				noteFields(root, value, used)
			}
		}
	}
	return used
}

// textOf evaluates literals, sums and the file's own constants. Anything else becomes a word.
func textOf(expression ast.Expr) string {
	switch typed := expression.(type) {
	case *ast.BasicLit:
		text, _ := strconv.Unquote(typed.Value)
		return text
	case *ast.BinaryExpr:
		return textOf(typed.X) + textOf(typed.Y)
	case *ast.Ident:
		if typed.Obj == nil {
			break
		}
		if declared, ok := typed.Obj.Decl.(*ast.ValueSpec); ok && len(declared.Values) == len(declared.Names) {
			return textOf(declared.Values[slices.IndexFunc(declared.Names, func(name *ast.Ident) bool { return name.Name == typed.Name })])
		}
	}
	return "word"
}

func noteFields(path string, value any, used map[string]bool) {
	used[path] = used[path] || value != nil
	switch typed := value.(type) {
	case []any:
		for _, item := range typed {
			noteFields(path, item, used)
		}
	case map[string]any:
		for key, item := range typed {
			noteFields(strings.TrimPrefix(path+"."+key, "."), item, used)
		}
	}
}
