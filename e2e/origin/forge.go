package origin

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
)

// Forges are the values of the git resolver's scmType, each with its answers for a missing file and a refused token.
// They are played from the source of the resolver's clients, and from the forges' documentation.
var Forges = map[string]struct{ Missing, Refused string }{
	"github":    {`{"message":"Not Found"}`, `{"message":"Bad credentials"}`},
	"gitlab":    {`{"message":"404 File Not Found"}`, `{"message":"401 Unauthorized"}`},
	"gitea":     {`{"message":"GetContentsOrList"}`, `{"message":"user does not exist [uid: 0, name: ]"}`},
	"gogs":      {},
	"bitbucket": {`{"type":"error"}`, `{"type":"error"}`},
	"bitbucketserver": {
		`{"errors":[{"message":"The path \"x\" does not exist at revision \"main\""}]}`, `{"errors":[{"message":"Authentication failed."}]}`,
	},
	"azure": {`{"message":"TF401174: The item could not be found"}`, `{"message":"TF400813: The user is not authorized"}`},
}

// Forge answers what the git resolver asks of any forge's API, for the file KIND.yaml.
func (f Files) Forge() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		has := func(part string) bool { return strings.Contains(r.URL.Path, part) }
		content := f[strings.TrimSuffix(path.Base(r.URL.Path+"/"+r.URL.Query().Get("path")), ".yaml")]
		answer := `{"name":"repo","owner":{"login":"org"},"permissions":{}}`
		switch {
		case has("/version"):
			answer = `{"version":"1.22.0"}`
		case has("/raw/"), has("/src/"):
			answer = content
		case has("/items"):
			answer = fmt.Sprintf(`{"content":%q}`, content)
		case has("/contents/"), has("/repository/files/"):
			answer = fmt.Sprintf(`{"content":%q}`, base64.StdEncoding.EncodeToString([]byte(content)))
		case has("/commit"):
			answer = `{"sha":"1","commit":{"tree":{}},"author":{},"committer":{}}`
		}
		_, _ = io.WriteString(w, answer)
	})
}
