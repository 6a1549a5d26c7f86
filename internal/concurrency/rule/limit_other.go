//go:build !linux

package rule

import "errors"

func limitGrowth(uint64) error { return errors.ErrUnsupported }
