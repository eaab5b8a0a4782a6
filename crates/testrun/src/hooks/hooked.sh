# Runs its arguments with the hooks of Python and Ruby in place. A fixed hash seed keeps sets, and so results, in one order.
export PYTHONPATH="${0%/*}${PYTHONPATH:+:$PYTHONPATH}" PYTHONHASHSEED="${PYTHONHASHSEED:-0}"
export TOX_OVERRIDE="${TOX_OVERRIDE:+$TOX_OVERRIDE;}testenv.pass_env+=PYTHONPATH"
export RUBYOPT="${RUBYOPT:+$RUBYOPT }-r${0%/*}/offshoot_ruby.rb"
exec "$@"
