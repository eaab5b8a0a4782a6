# Writes one JSON line when a test of minitest or test-unit starts and one when it ends, so a crash loses no result.
# It requires nothing: a gem that is loaded before Bundler starts may clash with the locked version.
module OffshootReport
  RESULTS = File.join(__dir__, "results.jsonl")
  ROOT = File.read(File.join(__dir__, "request.json"), encoding: "UTF-8")[/"root":"(.*?)"/, 1].to_s + "/"
  # Tests replace `File.open` with mocks.
  OPEN = File.method(:open)

  # The block runs the test, and gives its outcome and the reasons for it.
  def self.around(test, name, method_name)
    return yield if Thread.current[:offshoot_test] # A test may run tests of its own.

    begin
      Thread.current[:offshoot_test] = test
      # Nor are the programs that it starts reported.
      ENV["RUBYOPT"] &&= ENV["RUBYOPT"].sub("-r#{__FILE__}", "")
      file = test.class.instance_method(method_name).source_location&.first.to_s
      line = { id: "#{test.class} > #{name}" }
      line[:file] = File.expand_path(file).delete_prefix(ROOT)
      write(line.merge(outcome: "started"))
      outcome, failures = yield
      write(line.merge(outcome: outcome, message: failures.join("\n")))
    ensure
      Thread.current[:offshoot_test] = nil
    end
  end

  def self.write(line)
    fields = line.map do |key, value|
      text = value.dup.force_encoding("UTF-8").scrub.gsub(/["\\\x00-\x1f]/) { |mark| format("\\u%04x", mark.ord) }
      "\"#{key}\":\"#{text}\""
    end
    OPEN.call(RESULTS, "ab") { |file| file.write("{#{fields.join(",")}}\n") }
  end

  module ForMinitest
    def run
      result = nil
      # A spec's number is its position, which any added example would shift.
      OffshootReport.around(self, name.to_s.sub(/\Atest_\d{4}_/, ""), name) do
        result = super()
        [skipped? ? "skipped" : passed? ? "passed" : "failed", failures.map(&:message)]
      end
      result
    end
  end

  module ForTestUnit
    def run(result, *, **)
      OffshootReport.around(self, local_name, method_name) do
        super
        faults = result.faults.select { |fault| fault.test_name == name && !fault.is_a?(::Test::Unit::Notification) }
        failures = faults.reject { |fault| fault.is_a?(::Test::Unit::Omission) || fault.is_a?(::Test::Unit::Pending) }
        next ["failed", failures.map(&:long_display)] if failures.any?
        [faults.any? ? "skipped" : "passed", faults.map(&:message)]
      end
    end
  end

  HOOKS = { "Minitest::Test" => ForMinitest, "Test::Unit::TestCase" => ForTestUnit }.freeze
  NAME = Module.instance_method(:name)
  TracePoint.new(:end) do |point|
    hook = HOOKS[NAME.bind(point.self).call]
    # Ruby's own sources have another `Test::Unit`, whose tests have no local name.
    point.self.prepend(hook) if hook && (hook == ForMinitest || point.self.method_defined?(:local_name))
  end.enable
end
