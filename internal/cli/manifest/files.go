package manifest

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// Name is what messages call a path.
func Name(path string) string {
	if path == "-" {
		return "<stdin>"
	}
	return path
}

// ReadPath reads a file, the .yaml, .yml and .json files of a directory, or stdin for "-".
func (r *Reader) ReadPath(path string, recursive bool, stdin io.Reader) ([]Object, error) {
	if path == "-" {
		return r.Read(Name(path), stdin)
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, fileError(path, err)
	}
	if !info.IsDir() {
		return r.readFile(path)
	}
	var (
		objects []Object
		files   int
	)
	// The separator makes the walk follow path if it is a link.
	root := filepath.Clean(path) + string(filepath.Separator)
	err = filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return fileError(name, err)
		case entry.IsDir() && name != root && !recursive:
			return fs.SkipDir
		case entry.IsDir() || !slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(name)):
			return nil
		}
		found, err := r.readFile(name)
		objects, files = append(objects, found...), files+1
		return err
	})
	if err == nil && files == 0 {
		err = &Error{File: path, Cause: "no .yaml, .yml or .json file in this directory; -R looks into those below it"}
	}
	return objects, err
}

func (r *Reader) readFile(path string) ([]Object, error) {
	file, err := os.Open(path) //nolint:gosec // The user names the files.
	if err != nil {
		return nil, fileError(path, err)
	}
	defer file.Close()
	return r.Read(path, file)
}

func fileError(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return &Error{File: path, Cause: err.Error()}
}
