// Package units counts resources, such as CPUs, bytes and slots, in one exact type.
package units

import (
	"errors"
	"regexp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Amount is a quantity of some resource, in thousandths.
type Amount int64

const (
	// One is the amount of a whole unit.
	One Amount = 1000
	// MaxAmount is 1Pi. Any larger quantity is read as just above it.
	MaxAmount = One << 50
)

// quantityFormat is the CRD's. It keeps out the exponents that Kubernetes' parser would take hours over.
var quantityFormat = regexp.MustCompile(`^\+?([0-9]{1,20}(\.[0-9]{0,9})?|\.[0-9]{1,9})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$`)

// ParseAmount reads a Kubernetes quantity that is not negative. Its error completes a sentence about the text.
func ParseAmount(text string) (Amount, error) {
	if unsigned, hasSign := strings.CutPrefix(text, "-"); hasSign && quantityFormat.MatchString(unsigned) {
		return 0, errors.New("must not be negative")
	}
	if !quantityFormat.MatchString(text) {
		return 0, errors.New("must be a quantity such as 4, 500m or 16Gi")
	}
	quantity, err := resource.ParseQuantity(text)
	return AmountOf(quantity), err
}

// AmountOf rounds up to a thousandth.
func AmountOf(quantity resource.Quantity) Amount {
	if quantity.AsApproximateFloat64() > float64(MaxAmount/One) {
		return MaxAmount + One
	}
	return Amount(quantity.MilliValue())
}

// Plus stops at three times MaxAmount, so that the sum of a few such sums cannot overflow.
func (a Amount) Plus(b Amount) Amount { return min(a+b, 3*MaxAmount) }

// Times stops where Plus does.
func (a Amount) Times(n int) Amount {
	if n > 0 && a > 3*MaxAmount/Amount(n) {
		return 3 * MaxAmount
	}
	return a * Amount(n)
}

// String is a quantity as people write it: 1500 and not 1.5k, and 16Gi and not its bytes.
func (a Amount) String() string {
	const mebi = One << 20
	switch {
	case a > 0 && a%mebi == 0:
		return resource.NewQuantity(int64(a/One), resource.BinarySI).String()
	case a < mebi && a%One == 0:
		return strconv.FormatInt(int64(a/One), 10)
	default:
		return resource.NewMilliQuantity(int64(a), resource.DecimalSI).String()
	}
}

// MarshalText is String.
func (a Amount) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalText is ParseAmount.
func (a *Amount) UnmarshalText(text []byte) (err error) {
	*a, err = ParseAmount(string(text))
	return err
}
