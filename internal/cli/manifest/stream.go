package manifest

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tekton-usher/usher/internal/apijson"
)

// wholeUpTo is the size up to which Stream reads a file as any other. A longer one must be laid out as kubectl writes it.
const wholeUpTo = 4 << 20

// Stream is Read for input of any length, such as a week of runs. The limits hold for each object, and not for all together.
func Stream(file string, input io.Reader, visit func(Object) error) error {
	text := bufio.NewReaderSize(transform.NewReader(input, unicode.BOMOverride(transform.Nop)), wholeUpTo)
	start, err := text.Peek(wholeUpTo)
	s := &stream{file: file, visit: visit}
	switch {
	case errors.Is(err, io.EOF):
		return s.parse(file, start)
	case err != nil:
	case bytes.HasPrefix(bytes.TrimSpace(start), []byte("{")):
		err = s.json(jsontext.NewDecoder(text, apijson.Options))
	default:
		err = s.yaml(text)
	}
	if _, isPlaced := errors.AsType[*Error](err); err != nil && !isPlaced {
		return &Error{File: file, Cause: fmt.Sprintf("after %d objects: %v", s.pieces, err)}
	}
	return err
}

type stream struct {
	file   string
	visit  func(Object) error
	pieces int
}

func (s *stream) parse(name string, data []byte) error {
	objects, err := new(Reader).parse(name, data)
	for i := 0; err == nil && i < len(objects); i++ {
		err = s.visit(objects[i])
	}
	return err
}

func (s *stream) piece(data []byte) error {
	s.pieces++
	return s.parse(fmt.Sprintf("%s, object %d", s.file, s.pieces), data)
}

// json takes lists and single objects, one after another.
func (s *stream) json(dec *jsontext.Decoder) error {
	for {
		if _, err := dec.ReadToken(); err != nil {
			if errors.Is(err, io.EOF) {
				return nil
			}
			return err
		}
		if err := s.jsonMembers(dec); err != nil {
			return err
		}
	}
}

func (s *stream) jsonMembers(dec *jsontext.Decoder) error {
	object, isList := []byte("{"), false
	for dec.PeekKind() == '"' {
		name, err := dec.ReadValue()
		if err != nil {
			return err
		}
		if string(name) == `"items"` {
			isList, err = true, s.jsonItems(dec)
		} else {
			object = append(append(object, name...), ':')
			var value jsontext.Value
			value, err = dec.ReadValue()
			object = append(append(object, value...), ',')
		}
		if err != nil {
			return err
		}
	}
	if _, err := dec.ReadToken(); err != nil || isList {
		return err
	}
	return s.piece(append(bytes.TrimSuffix(object, []byte(",")), '}'))
}

func (s *stream) jsonItems(dec *jsontext.Decoder) error {
	if dec.PeekKind() != '[' {
		return dec.SkipValue()
	}
	_, err := dec.ReadToken()
	for err == nil && dec.PeekKind() != ']' {
		var item jsontext.Value
		if item, err = dec.ReadValue(); err == nil {
			err = s.piece(item)
		}
	}
	if err == nil {
		_, err = dec.ReadToken()
	}
	return err
}

// yaml cuts the text before each document, and before each item of a document's items.
func (s *stream) yaml(text io.Reader) error {
	var (
		piece []byte
		// A list's own lines are dropped. dash is how its items begin, once one has.
		isList bool
		dash   []byte
	)
	flush := func() error {
		defer func() { piece = piece[:0] }()
		if len(bytes.TrimSpace(piece)) == 0 {
			return nil
		}
		return s.piece(piece)
	}
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, maxDocumentBytes)
	for lines.Scan() && len(piece) <= maxDocumentBytes {
		line, err := lines.Bytes(), error(nil)
		indent := len(line) - len(bytes.TrimLeft(line, " "))
		if isList && dash == nil && bytes.HasPrefix(line[indent:], []byte("- ")) {
			dash = bytes.Clone(line[:indent+len("- ")])
		}
		switch {
		case separator.Match(line):
			err, isList, dash = flush(), false, nil
		case string(bytes.TrimRight(line, " ")) == "items:":
			piece, isList = piece[:0], true
		case !isList:
			piece = append(append(piece, line...), '\n')
		case dash != nil && bytes.HasPrefix(line, dash):
			err = flush()
			piece = append(append(piece, line[len(dash):]...), '\n')
		case indent == 0 && len(line) > 0 && line[0] != '#':
			err, dash = flush(), []byte("\n") // No line has that.
		case dash != nil && dash[0] != '\n':
			piece = append(append(piece, line[min(indent, len(dash)):]...), '\n')
		}
		if err != nil {
			return err
		}
	}
	return errors.Join(lines.Err(), flush())
}
