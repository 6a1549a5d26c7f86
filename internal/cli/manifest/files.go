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
	if info.IsDir() {
		// Pipelines-as-Code reads all that is below its directory.
		return r.readDirectory(path, recursive || tektonDirectoryOf(path) != "")
	}
	data, err := loadFile(path)
	if err != nil {
		return nil, err
	}
	return r.parse(path, data)
}

func (r *Reader) readDirectory(path string, recursive bool) ([]Object, error) {
	var (
		objects []Object
		files   int
	)
	// The separator makes the walk follow path if it is a link.
	root := filepath.Clean(path) + string(filepath.Separator)
	err := filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		isLeftOut := name != root && r.excludes(root, name)
		switch {
		case isLeftOut && entry.IsDir():
			return fs.SkipDir
		case err != nil:
			return fileError(name, err)
		case entry.IsDir() && name != root && (!recursive || entry.Name() == ".git"):
			return fs.SkipDir
		case isLeftOut, entry.IsDir(), !slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(name)):
			return nil
		}
		found, err := r.readFound(name)
		objects, files = append(objects, found...), files+1
		return err
	})
	if err == nil && files == 0 {
		err = &Error{File: path, Cause: "no .yaml, .yml or .json file in this directory; -R looks into those below it"}
	}
	return objects, err
}

// excludes matches each pattern against the name, the path below the directory, and the whole path.
func (r *Reader) excludes(root, path string) bool {
	below, _ := filepath.Rel(root, path) // The walk has joined the two.
	for _, pattern := range r.Exclude {
		for _, candidate := range []string{filepath.Base(path), below, path} {
			if matches, _ := filepath.Match(filepath.Clean(pattern), candidate); matches {
				return true
			}
		}
	}
	return false
}

// readFound reads a file that nobody has named. If it is no manifest, and was not meant to be one of Tekton's, it is passed over.
func (r *Reader) readFound(path string) ([]Object, error) {
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) || (err == nil && !info.Mode().IsRegular()) {
		r.PassedOver = append(r.PassedOver, path) // A link to nothing, or to a directory.
		return nil, nil
	}
	data, err := loadFile(path)
	if err != nil {
		return nil, err
	}
	before := r.counts
	objects, err := r.parse(path, data)
	if err != nil && !isMeantForTekton(data, err) {
		r.counts, r.PassedOver = before, append(r.PassedOver, path)
		return nil, nil
	}
	return objects, err
}

func loadFile(path string) ([]byte, error) {
	file, err := os.Open(path) //nolint:gosec // The user names the files.
	if err != nil {
		return nil, fileError(path, err)
	}
	defer file.Close()
	return load(path, file)
}

func fileError(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return &Error{File: path, Cause: err.Error()}
}
