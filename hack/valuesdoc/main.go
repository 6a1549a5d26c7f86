// Command valuesdoc turns the chart's values.yaml into its reference page. It fails on a value without a comment.
package main

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"go.yaml.in/yaml/v3"
)

const header = `# Chart values

<!-- Generated from charts/usher/values.yaml by "make generate". -->

A misspelt key or a bad value is refused by name. Durations are in ` + "`ms`, `s`, `m` and `h`" + `.

| Value | Default | Meaning |
|---|---|---|
`

func main() {
	var document yaml.Node
	if err := yaml.NewDecoder(os.Stdin).Decode(&document); err != nil {
		log.Fatal(err)
	}
	fmt.Print(header)
	if err := writeRows(os.Stdout, "", document.Content[0]); err != nil {
		log.Fatal(err)
	}
}

func writeRows(w io.Writer, prefix string, mapping *yaml.Node) error {
	for i := 0; i < len(mapping.Content); i += 2 {
		key, value := mapping.Content[i], mapping.Content[i+1]
		var err error
		switch path := prefix + key.Value; {
		case key.HeadComment != "":
			err = writeRow(w, path, key.HeadComment, value)
		case value.Kind == yaml.MappingNode && len(value.Content) > 0:
			err = writeRows(w, path+".", value)
		default:
			err = fmt.Errorf("%s has no comment", path)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func writeRow(w io.Writer, path, comment string, node *yaml.Node) error {
	var value any
	if err := node.Decode(&value); err != nil {
		return err
	}
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "| `%s` | `%s` | %s |\n", path, encoded, strings.ReplaceAll(strings.TrimPrefix(comment, "# "), "\n# ", " "))
	return err
}
