package artifact

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"time"
)

// SourceAgent is the User-Agent of requests to the repositories that sources name. Handler refuses it:
// no NetworkPolicy keeps a Pod from itself, so one tenant's source could otherwise read another's files.
const SourceAgent = "Headway"

// Address is the path under which a source publishes a file.
type Address struct{ Kind, Namespace, Name, File string }

func (a Address) String() string {
	return a.Kind + "/" + a.Namespace + "/" + a.Name + "/" + a.File
}

// Handler serves files at their addresses. locate returns the local path of a
// file, or fs.ErrNotExist if no source publishes it; it may block to fetch it.
func Handler(locate func(context.Context, Address) (string, error)) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(http.ResponseWriter, *http.Request) {}) // Flux's readiness probe.
	mux.HandleFunc("GET /{kind}/{namespace}/{name}/{file}", func(w http.ResponseWriter, r *http.Request) {
		if r.UserAgent() == SourceAgent {
			http.Error(w, "this server is not a repository", http.StatusForbidden)
			return
		}
		path, err := locate(r.Context(), Address{r.PathValue("kind"), r.PathValue("namespace"), r.PathValue("name"), r.PathValue("file")})
		if errors.Is(err, fs.ErrNotExist) {
			http.NotFound(w, r)
			return
		}
		var f *os.File
		if err == nil {
			f, err = os.Open(path)
		}
		if err != nil {
			// The caller is anonymous, so it is not told the cause.
			w.Header().Set("Retry-After", "1")
			w.Header().Set("Connection", "close") // Its next try may then reach another replica.
			http.Error(w, "the artifact is being fetched again", http.StatusServiceUnavailable)
			return
		}
		defer f.Close()
		w.Header().Set("Content-Type", "application/octet-stream")
		http.ServeContent(w, r, "", time.Time{}, f)
	})
	return mux
}
